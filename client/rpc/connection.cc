#include "client/rpc/connection.h"

#include <atomic>
#include <future>
#include <istream>
#include <random>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>

#include "census/v1/admin.grpc.pb.h"
#include "census/v1/service.grpc.pb.h"
#include "client/errors.h"
#include "client/report/progress.h"
#include "proto/support/metadata.h"

namespace census::client {
namespace {

using google::protobuf::Message;
using Service = v1::CensusService::Stub;

constexpr size_t kChunkBytes = size_t{1} << 20U;
constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(4);
// Without a deadline: for a server that has answered before, and for one that may not exist.
constexpr absl::Duration kPatience = absl::Seconds(60);
constexpr absl::Duration kFirstPatience = absl::Seconds(3);

// Zero if the server names none.
absl::Duration RetryDelayIn(const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find(kRetryDelayKey);
  int64_t milliseconds = 0;
  const bool is_given =
      found != trailers.end() &&
      absl::SimpleAtoi({found->second.data(), found->second.size()}, &milliseconds);
  return absl::Milliseconds(is_given ? milliseconds : 0);
}

// The server's own UNAVAILABLE comes with a delay.
bool IsUnreachable(const grpc::Status& status, absl::Duration retry_delay) {
  return status.error_code() == grpc::UNAVAILABLE && retry_delay == absl::ZeroDuration();
}

// gRPC gives this the code of an overload, though waiting can't help.
bool IsTooLarge(const grpc::Status& status) {
  return status.error_code() == grpc::RESOURCE_EXHAUSTED &&
         absl::StrContains(status.error_message(), "larger than max");
}

// A proxy has ended the call, as it does with one that is quiet for long.
bool WasReset(const grpc::Status& status) {
  return status.error_code() == grpc::INTERNAL &&
         absl::StrContains(status.error_message(), "RST_STREAM");
}

bool IsTooLargeForAProxy(const grpc::Status& status) {
  return absl::StrContains(status.error_message(), "http2 header with status: 413");
}

bool IsHeartbeat(const v1::WatchSubmissionResponse& event) {
  return event.event_case() == v1::WatchSubmissionResponse::EVENT_NOT_SET;
}

bool IsHeartbeat(const v1::WatchCensusResponse& event) { return !event.has_change(); }

// Returns false if the stream broke.
bool WriteFile(const Upload& file, grpc::ClientWriter<v1::UploadFilesRequest>& writer) {
  const std::unique_ptr<std::istream> opened = file.Open();
  std::istream& stream = *opened;
  std::string buffer(std::min(kChunkBytes, file.size + 1), '\0');
  v1::UploadFilesRequest chunk;
  chunk.set_sha256(file.sha256);
  chunk.set_size(static_cast<int64_t>(file.size));
  while (!chunk.last()) {
    stream.read(buffer.data(), std::ssize(buffer));
    chunk.set_data(std::string_view(buffer).substr(0, stream.gcount()));
    chunk.set_last(!stream.good());
    if (!writer.Write(chunk)) return false;
  }
  return true;
}

}  // namespace

class Connection::Stub {
 public:
  explicit Stub(Options options)
      : options_(std::move(options)), channel_(Dial(options_.address, options_.tls)) {}

  void Call(const Message& request, Message& response) {
    const std::string method =
        absl::StrCat("/", request.GetDescriptor()->file()->service(0)->full_name(), "/",
                     absl::StripSuffix(request.GetDescriptor()->name(), "Request"));
    Retry([&](grpc::ClientContext& context) {
      const auto done = std::make_shared<std::promise<grpc::Status>>();
      generic_.UnaryCall(&context, method, {}, &request, &response,
                         [done](grpc::Status status) { done->set_value(std::move(status)); });
      return done->get_future().get();
    });
  }

  void Upload(const Bundle& bundle, const v1::FindMissingFilesResponse& missing) {
    Retry([&](grpc::ClientContext& context) {
      v1::UploadFilesResponse response;
      const auto writer = service_.UploadFiles(&context, &response);
      for (const std::string& sha256 : missing.sha256s()) {
        if (!WriteFile(bundle.files.at(sha256), *writer)) break;
      }
      writer->WritesDone();
      return writer->Finish();
    });
  }

  template <typename Event, typename Request, typename Open>
  void Watch(Open open, Request request, absl::FunctionRef<void(const Event&)> on_event) {
    request.set_heartbeats(true);
    Retry([&](grpc::ClientContext& context) {
      const auto reader = (service_.*open)(&context, request);
      for (Event event; reader->Read(&event);) {
        heard_ = true;
        request.set_cursor(event.cursor());
        if (!IsHeartbeat(event)) on_event(event);
      }
      return reader->Finish();
    });
  }

  void Backup(absl::FunctionRef<void()> begin, absl::FunctionRef<void(std::string_view)> on_data) {
    Retry([&](grpc::ClientContext& context) {
      begin();
      const auto reader = v1::AdminService::Stub(channel_).Backup(&context, {});
      for (v1::BackupResponse chunk; reader->Read(&chunk); heard_ = true) on_data(chunk.data());
      return reader->Finish();
    });
  }

 private:
  struct Backoff {
    absl::Duration next = kFirstPause;
    std::optional<absl::Time> first_failure;
  };

  void Retry(absl::FunctionRef<grpc::Status(grpc::ClientContext&)> attempt) {
    for (Backoff backoff;;) {
      grpc::ClientContext context;
      if (HasDeadline()) context.set_deadline(absl::ToChronoTime(options_.deadline));
      if (!options_.token.empty())
        context.AddMetadata(kAuthorizationKey, "Bearer " + options_.token);
      const grpc::Status status = attempt(context);
      const absl::Duration asked = RetryDelayIn(context);
      if (heard_ || !IsUnreachable(status, asked)) reached_ = true;
      // A stream that got on starts afresh.
      if (heard_.exchange(false)) backoff = {};
      if (status.ok()) return;
      PauseOrThrow(status, asked, backoff);
    }
  }

  bool HasDeadline() const { return options_.deadline != absl::InfiniteFuture(); }

  void PauseOrThrow(const grpc::Status& status, absl::Duration asked, Backoff& backoff) {
    const grpc::StatusCode code = status.error_code();
    if (code == grpc::NOT_FOUND) throw NotFound(status.error_message());
    if (code == grpc::ALREADY_EXISTS) throw AlreadyExists(status.error_message());
    if (code == grpc::DEADLINE_EXCEEDED) throw DeadlinePassed("the deadline passed");
    if (IsTooLarge(status))
      throw BadInput("the request is too large. Split it. (" + status.error_message() + ")");
    if (IsTooLargeForAProxy(status)) {
      throw Error(Exit::kServerFailed,
                  absl::StrCat("a proxy at ", options_.address,
                               " refused the request for its size (413). Lift its limit, which in "
                               "nginx takes `client_max_body_size 0`"));
    }
    // The server cancels a stream that we have left unread for long.
    const bool may_pass =
        options_.retries && (code == grpc::UNAVAILABLE || code == grpc::RESOURCE_EXHAUSTED ||
                             code == grpc::CANCELLED || WasReset(status));
    const absl::Time since = backoff.first_failure.value_or(absl::Now());
    const bool is_patient =
        HasDeadline() || absl::Now() - since < (reached_ ? kPatience : kFirstPatience);
    if (!may_pass || !is_patient) throw ErrorFor(status, asked);
    if (!backoff.first_failure) {
      Warn(absl::StrCat(
          options_.address, " is ",
          code == grpc::RESOURCE_EXHAUSTED ? "busy: " + status.error_message() : "not answering",
          ". Trying again"));
    }
    // At random, so that the clients of a restarted server don't all come back at once.
    std::random_device random;
    const absl::Duration pause =
        asked + backoff.next * std::uniform_real_distribution(0.5, 1.0)(random);
    absl::SleepFor(std::min(pause, options_.deadline - absl::Now()));
    if (absl::Now() >= options_.deadline)
      throw DeadlinePassed(
          absl::StrCat("the deadline passed, and ", ErrorFor(status, asked).what()));
    backoff = {.next = std::min(2 * backoff.next, kLongestPause), .first_failure = since};
  }

  Error ErrorFor(const grpc::Status& status, absl::Duration asked) const {
    if (IsUnreachable(status, asked)) {
      return {Exit::kServerFailed, absl::StrCat("cannot reach the server at ", options_.address,
                                                ". Is `census serve` running there, ",
                                                UsesTls(options_.address, options_.tls)
                                                    ? "with TLS? See --ca, --cert and --plaintext"
                                                    : "without TLS? See --ca",
                                                ". (", status.error_message(), ")")};
    }
    switch (status.error_code()) {
      case grpc::INVALID_ARGUMENT:
      case grpc::FAILED_PRECONDITION:
        return BadInput(status.error_message());
      case grpc::UNIMPLEMENTED:
        return {Exit::kServerFailed, absl::StrCat("the server at ", options_.address,
                                                  " is older than this client. Upgrade it")};
      case grpc::UNAUTHENTICATED:
      case grpc::PERMISSION_DENIED:
        return BadInput(absl::StrCat("the server refused: ", status.error_message(),
                                     ". Check --token or CENSUS_TOKEN"));
      default:
        return {Exit::kServerFailed, "the server failed: " + status.error_message()};
    }
  }

  const Options options_;
  std::shared_ptr<grpc::Channel> channel_;
  Service service_{channel_};
  grpc::TemplatedGenericStub<Message, Message> generic_{channel_};
  std::atomic<bool> reached_ = false;
  // The running attempt of a stream has brought a message.
  std::atomic<bool> heard_ = false;
};

Connection::Connection(Options options) : stub_(std::make_unique<Stub>(std::move(options))) {}

Connection::~Connection() = default;

void Connection::Call(const Message& request, Message& response) {
  const Progress progress("waiting for the server");
  stub_->Call(request, response);
}

bool Connection::Upload(const Bundle& bundle) {
  // A reader may not even ask.
  if (bundle.files.empty()) return false;
  const Progress progress("uploading");
  // Or two threads would send the same files.
  const std::scoped_lock lock(uploading_);
  v1::FindMissingFilesRequest request;
  for (const auto& [sha256, _] : bundle.files) request.add_sha256s(sha256);
  const auto missing = Call<v1::FindMissingFilesResponse>(request);
  if (!missing.sha256s().empty()) stub_->Upload(bundle, missing);
  return !missing.sha256s().empty();
}

void Connection::Watch(v1::WatchSubmissionRequest request,
                       absl::FunctionRef<void(const v1::WatchSubmissionResponse&)> on_event) {
  stub_->Watch(&Service::WatchSubmission, std::move(request), on_event);
}

void Connection::Watch(v1::WatchCensusRequest request,
                       absl::FunctionRef<void(const v1::WatchCensusResponse&)> on_event) {
  stub_->Watch(&Service::WatchCensus, std::move(request), on_event);
}

void Connection::Backup(absl::FunctionRef<void()> begin,
                        absl::FunctionRef<void(std::string_view)> on_data) {
  const Progress progress("copying the store");
  stub_->Backup(begin, on_data);
}

std::string NewRequestId() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random()), absl::Hex(random()), absl::Hex(random()),
                      absl::Hex(random()));
}

}  // namespace census::client
