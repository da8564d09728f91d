#include "server/api/grpc_server.h"

#include <atomic>

#include <absl/strings/str_cat.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include "census/v1/service.grpc.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "server/core/limits.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr std::chrono::seconds kShutdownGrace{2};

// Defines the unary RPC `Method` by the handler for its request type.
#define CENSUS_UNARY(Method)                                                    \
  grpc::Status Method(grpc::ServerContext*, const v1::Method##Request* request, \
                      v1::Method##Response* response) override {                \
    return Finish(#Method, handlers_.Handle(*request, *response));              \
  }

// The same, for one that waits for a worker.
#define CENSUS_ERRAND(Method)                                                                     \
  grpc::Status Method(grpc::ServerContext* context, const v1::Method##Request* request,           \
                      v1::Method##Response* response) override {                                  \
    return Finish(#Method,                                                                        \
                  handlers_.Handle(*request, *response, [&] { return Interruption(*context); })); \
  }

class Service final : public v1::CensusService::Service, public GrpcServer {
 public:
  Service(Handlers& handlers, Metrics& metrics) : handlers_(handlers), metrics_(metrics) {}

  ~Service() override {
    if (!server_) return;
    stopping_ = true;
    server_->GetHealthCheckService()->Shutdown();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(const std::string& address) {
    grpc::EnableDefaultHealthCheckService(true);
    // Links in its descriptor, for reflection.
    google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    int port = 0;
    server_ = grpc::ServerBuilder()
                  .AddListeningPort(address, grpc::InsecureServerCredentials(), &port)
                  // Otherwise a second server on the port would silently get half the calls.
                  .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
                  .SetMaxReceiveMessageSize(limits::kRequestBytes)
                  .RegisterService(this)
                  .BuildAndStart();
    if (!server_) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot listen on ", address, ": it is in use, or not HOST:PORT"));
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::CensusService::service_full_name(),
                                                       true);
    address_ = address.starts_with("unix")
                   ? address
                   : absl::StrCat(address.substr(0, address.rfind(':')), ":", port);
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  CENSUS_UNARY(FindMissingFiles)
  CENSUS_UNARY(Submit)
  CENSUS_UNARY(GetSubmission)
  CENSUS_UNARY(CancelSubmission)
  CENSUS_UNARY(GetCensus)
  CENSUS_UNARY(GetCluster)
  CENSUS_UNARY(GetMember)
  CENSUS_UNARY(ListCensuses)
  CENSUS_UNARY(ListMembers)
  CENSUS_UNARY(ImportPapers)
  CENSUS_UNARY(CreateCorrection)
  CENSUS_UNARY(DecideCorrection)
  CENSUS_UNARY(ListCorrections)
  CENSUS_UNARY(GetServerInfo)
  CENSUS_ERRAND(Diff)
  CENSUS_ERRAND(Match)

  grpc::Status UploadFiles(grpc::ServerContext* /*context*/,
                           grpc::ServerReader<v1::UploadFilesRequest>* reader,
                           v1::UploadFilesResponse* response) override {
    const auto read = [reader](v1::UploadFilesRequest& chunk) { return reader->Read(&chunk); };
    return Finish("UploadFiles", handlers_.Upload(read, *response));
  }

  grpc::Status WatchSubmission(grpc::ServerContext* context,
                               const v1::WatchSubmissionRequest* request,
                               grpc::ServerWriter<v1::WatchSubmissionResponse>* writer) override {
    return Finish("WatchSubmission", handlers_.Watch(*request, StreamTo(context, writer)));
  }

  grpc::Status WatchCensus(grpc::ServerContext* context, const v1::WatchCensusRequest* request,
                           grpc::ServerWriter<v1::WatchCensusResponse>* writer) override {
    return Finish("WatchCensus", handlers_.Watch(*request, StreamTo(context, writer)));
  }

 private:
  absl::Status Interruption(const grpc::ServerContext& context) const {
    if (stopping_) return absl::UnavailableError("the server is stopping");
    return context.IsCancelled() ? absl::CancelledError("the caller has gone") : absl::OkStatus();
  }

  template <typename Event>
  Handlers::Stream<Event> StreamTo(grpc::ServerContext* context,
                                   grpc::ServerWriter<Event>* writer) {
    return {.write = [writer](const Event& event) { return writer->Write(event); },
            .interrupted = [this, context] { return Interruption(*context); }};
  }

  grpc::Status Finish(const std::string& method, const absl::Status& status) {
    metrics_.CountRpc(method, absl::StatusCodeToString(status.code()));
    return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
  }

  Handlers& handlers_;
  Metrics& metrics_;
  std::atomic<bool> stopping_ = false;
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const std::string& address,
                                                              Handlers& handlers,
                                                              Metrics& metrics) {
  auto service = std::make_unique<Service>(handlers, metrics);
  RETURN_IF_ERROR(service->Listen(address));
  return service;
}

}  // namespace census
