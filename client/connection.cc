#include "client/connection.h"

#include <fstream>
#include <random>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/grpcpp.h>

#include "census/v1/service.grpc.pb.h"
#include "client/errors.h"

namespace census::client {
namespace {

using Service = v1::CensusService::Stub;

constexpr size_t kChunkBytes = size_t{1} << 20U;
constexpr absl::Duration kRetryDelay = absl::Milliseconds(250);

std::shared_ptr<grpc::Channel> Dial(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  for (const char* local : {"unix:", "127.", "localhost:", "[::1]"}) {
    if (address.starts_with(local)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  }
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

std::string NewRequestId() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random()), absl::Hex(random()), absl::Hex(random()),
                      absl::Hex(random()));
}

// Returns false if the stream broke.
bool WriteFile(const std::string& sha256, const std::filesystem::path& path,
               grpc::ClientWriter<v1::UploadFilesRequest>& writer) {
  std::ifstream stream(path, std::ios::binary);
  std::string buffer(std::min<size_t>(kChunkBytes, std::filesystem::file_size(path) + 1), '\0');
  v1::UploadFilesRequest chunk;
  chunk.set_sha256(sha256);
  while (!chunk.last()) {
    stream.read(buffer.data(), std::ssize(buffer));
    chunk.set_data(std::string_view(buffer).substr(0, stream.gcount()));
    chunk.set_last(!stream.good());
    if (!writer.Write(chunk)) return false;
  }
  return true;
}

}  // namespace

struct Connection::Stub {
  void Check(const grpc::Status& status) const {
    switch (status.error_code()) {
      case grpc::OK:
        return;
      case grpc::INVALID_ARGUMENT:
      case grpc::NOT_FOUND:
      case grpc::FAILED_PRECONDITION:
      case grpc::ALREADY_EXISTS:
        throw BadInput(status.error_message());
      case grpc::UNAVAILABLE:
        throw Error(Exit::kServerFailed, absl::StrCat("cannot reach the server at ", address,
                                                      ". Is `census serve` running there? (",
                                                      status.error_message(), ")"));
      default:
        throw Error(Exit::kServerFailed, "the server failed: " + status.error_message());
    }
  }

  template <typename Request, typename Response>
  Response Call(grpc::Status (Service::*method)(grpc::ClientContext*, const Request&, Response*),
                const Request& request) {
    grpc::ClientContext context;
    Response response;
    Check((service.*method)(&context, request, &response));
    return response;
  }

  std::string address;
  Service service;
};

Connection::Connection(const std::string& address, absl::Duration restart_patience)
    : stub_(std::make_unique<Stub>(address, Service(Dial(address)))),
      restart_patience_(restart_patience) {}

Connection::~Connection() = default;

void Connection::Upload(const Bundle& bundle) {
  v1::FindMissingFilesRequest request;
  for (const auto& [sha256, _] : bundle.files) request.add_sha256s(sha256);
  const auto missing = stub_->Call(&Service::FindMissingFiles, request);
  if (missing.sha256s().empty()) return;

  grpc::ClientContext context;
  v1::UploadFilesResponse response;
  const auto writer = stub_->service.UploadFiles(&context, &response);
  for (const std::string& sha256 : missing.sha256s()) {
    if (!WriteFile(sha256, bundle.files.at(sha256), *writer)) break;
  }
  writer->WritesDone();
  stub_->Check(writer->Finish());
}

v1::Submission Connection::Submit(v1::SubmitRequest request) {
  request.set_request_id(NewRequestId());
  return stub_->Call(&Service::Submit, request).submission();
}

v1::Submission Connection::Watch(
    const std::string& submission_id,
    const std::function<void(const v1::WatchSubmissionResponse&)>& on_event) {
  v1::WatchSubmissionRequest request;
  request.set_id(submission_id);
  v1::Submission submission;
  for (absl::Time give_up = absl::InfiniteFuture();; absl::SleepFor(kRetryDelay)) {
    grpc::ClientContext context;
    const auto reader = stub_->service.WatchSubmission(&context, request);
    for (v1::WatchSubmissionResponse event; reader->Read(&event);) {
      request.set_cursor(event.cursor());
      if (event.has_submission()) submission = event.submission();
      on_event(event);
      give_up = absl::InfiniteFuture();
    }
    const grpc::Status status = reader->Finish();
    give_up = std::min(give_up, absl::Now() + restart_patience_);
    if (status.error_code() == grpc::UNAVAILABLE && absl::Now() < give_up) continue;
    stub_->Check(status);
    return submission;
  }
}

v1::Diff Connection::Diff(const v1::DiffRequest& request) {
  return stub_->Call(&Service::Diff, request).diff();
}

v1::Census Connection::GetCensus(const std::string& name, const std::string& battery) {
  v1::GetCensusRequest request;
  request.set_name(name);
  request.set_battery(battery);
  return stub_->Call(&Service::GetCensus, request).census();
}

std::vector<v1::CensusEntry> Connection::ListCensuses() {
  std::vector<v1::CensusEntry> entries;
  v1::ListCensusesRequest request;
  while (true) {
    const auto page = stub_->Call(&Service::ListCensuses, request);
    entries.insert(entries.end(), page.censuses().begin(), page.censuses().end());
    if (page.next_page_token().empty()) return entries;
    request.set_page_token(page.next_page_token());
  }
}

}  // namespace census::client
