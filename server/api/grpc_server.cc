#include "server/api/grpc_server.h"

#include <list>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/support/method_handler.h>

#include "grpc/health/v1/health.pb.h"
#include "server/api/grpc_call.h"
#include "server/core/limits.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

using enum CallKind;
using v1::ROLE_ADMIN;
using v1::ROLE_READ;
using v1::ROLE_SUBMIT;

constexpr std::chrono::seconds kShutdownGrace{2};
// For all that gRPC holds of messages on their way.
constexpr size_t kBufferBytes = 512 * limits::kMiB;
// For refusals, and for reflection, which doesn't pass admission.
constexpr int kSpareThreads = 256;
// Pings find watchers whose machine has gone without a word, and show a proxy that a long call is
// alive.
constexpr int kKeepaliveMs = 15'000;
constexpr int kKeepaliveTimeoutMs = 60'000;
constexpr int kShortestPingIntervalMs = 1'000;

constexpr int kHealthRequestBytes = 4096;
constexpr size_t kHealthBufferBytes = 32 * limits::kMiB;
constexpr int kHealthThreads = 16;

template <typename Request>
absl::StatusOr<Request> ReadRequest(Stream& stream) {
  Request request;
  ASSIGN_OR_RETURN(const bool any, stream.Read(request));
  if (!any) return absl::InvalidArgumentError("the call has no request");
  return request;
}

template <typename Request, typename Response, typename Target>
absl::Status Answer(Target& target, Stream& stream) {
  ASSIGN_OR_RETURN(const Request request, ReadRequest<Request>(stream));
  Response response;
  if constexpr (requires { target.Handle(request, response); }) {
    RETURN_IF_ERROR(target.Handle(request, response));
  } else {
    RETURN_IF_ERROR(target.Handle(request, response, stream));
  }
  return stream.Write(response);
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Tls& tls) {
  if (!tls.enabled()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.client_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.client_ca;
  options.pem_key_cert_pairs.push_back({.private_key = tls.key, .cert_chain = tls.certificate});
  return grpc::SslServerCredentials(options);
}

// Serves health and reflection, and what the builder has been given.
class Listener final : public GrpcServer {
 public:
  ~Listener() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(grpc::ServerBuilder& builder, const std::string& address, const Tls& tls) {
    const absl::MutexLock lock(mutex_);
    int port = 0;
    server_ = builder
                  .AddListeningPort(address, CredentialsFor(tls), &port)
                  // Otherwise a second server on the port would silently get half the calls.
                  .AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
                  .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs)
                  .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs)
                  .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0)
                  .AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                                      kShortestPingIntervalMs)
                  .BuildAndStart();
    if (!server_) {
      return absl::FailedPreconditionError(absl::StrCat(
          "cannot listen on ", address, ": it is in use, or not this machine's HOST:PORT"));
    }
    const auto& api = *v1::SubmitRequest::descriptor()->file()->service(0);
    server_->GetHealthCheckService()->SetServingStatus(std::string(api.full_name()), true);
    address_ = address.starts_with("unix")
                   ? address
                   : absl::StrCat(address.substr(0, address.rfind(':')), ":", port);
    return absl::OkStatus();
  }

  // The first call may come before Listen has learnt the port.
  std::string address() const override {
    const absl::MutexLock lock(mutex_);
    return address_;
  }

  void AnnounceStop() override { server_->GetHealthCheckService()->Shutdown(); }

 private:
  mutable absl::Mutex mutex_;
  std::string address_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<grpc::Server> server_;
};

// A builder reads these as it is made.
void EnableHealthAndReflection() {
  grpc::EnableDefaultHealthCheckService(true);
  // Links in its descriptor, for reflection.
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
}

class Server final : public grpc::Service, public GrpcServer {
 public:
  Server(const Options& options, Admission& admission, Metrics& metrics)
      : shared_{.admission = admission,
                .stalls = StallWatch(options.stall_timeout),
                .address = [this] { return listener_.address(); }},
        metrics_(metrics) {}

  ~Server() override { shared_.stopping = true; }

  Listener& listener() { return listener_; }
  std::string address() const override { return listener_.address(); }
  void AnnounceStop() override { listener_.AnnounceStop(); }

  void AddRoutes(Handlers& api) {
    Unary<v1::GetSubmissionRequest, v1::GetSubmissionResponse>(api, ROLE_READ);
    Unary<v1::GetCensusRequest, v1::GetCensusResponse>(api, ROLE_READ);
    Unary<v1::GetClusterRequest, v1::GetClusterResponse>(api, ROLE_READ);
    Unary<v1::GetMemberRequest, v1::GetMemberResponse>(api, ROLE_READ);
    Unary<v1::ListCensusesRequest, v1::ListCensusesResponse>(api, ROLE_READ);
    Unary<v1::ListMembersRequest, v1::ListMembersResponse>(api, ROLE_READ);
    Unary<v1::CreateCorrectionRequest, v1::CreateCorrectionResponse>(api, ROLE_READ);
    Unary<v1::ListCorrectionsRequest, v1::ListCorrectionsResponse>(api, ROLE_READ);
    Unary<v1::GetServerInfoRequest, v1::GetServerInfoResponse>(api, ROLE_READ);
    Unary<v1::DiffRequest, v1::DiffResponse>(api, ROLE_READ, kAwaited);
    Streaming<v1::WatchSubmissionRequest>(api, ROLE_READ);
    Streaming<v1::WatchCensusRequest>(api, ROLE_READ);

    Unary<v1::FindMissingFilesRequest, v1::FindMissingFilesResponse>(api, ROLE_SUBMIT);
    Route(*v1::UploadFilesRequest::descriptor(), ROLE_SUBMIT, kUpload,
          std::bind_front(&Handlers::Upload, &api));
    Unary<v1::SubmitRequest, v1::SubmitResponse>(api, ROLE_SUBMIT);
    Unary<v1::ListSubmissionsRequest, v1::ListSubmissionsResponse>(api, ROLE_SUBMIT);
    Unary<v1::ListRepositoriesRequest, v1::ListRepositoriesResponse>(api, ROLE_SUBMIT);
    Unary<v1::CancelSubmissionRequest, v1::CancelSubmissionResponse>(api, ROLE_SUBMIT);
    Unary<v1::MakeRecordRequest, v1::MakeRecordResponse>(api, ROLE_SUBMIT, kAwaited);
    Unary<v1::FindImplementationsRequest, v1::FindImplementationsResponse>(api, ROLE_SUBMIT,
                                                                           kAwaited);
    Unary<v1::MatchRequest, v1::MatchResponse>(api, ROLE_SUBMIT, kAwaited);

    Unary<v1::ImportPapersRequest, v1::ImportPapersResponse>(api, ROLE_ADMIN);
    Unary<v1::DecideCorrectionRequest, v1::DecideCorrectionResponse>(api, ROLE_ADMIN, kAwaited);
  }

  void AddRoutes(AdminHandlers& admin) {
    Unary<v1::CreateTokenRequest, v1::CreateTokenResponse>(admin, ROLE_ADMIN);
    Unary<v1::RevokeTokenRequest, v1::RevokeTokenResponse>(admin, ROLE_ADMIN);
    Unary<v1::ConfirmTokensRequest, v1::ConfirmTokensResponse>(admin, ROLE_ADMIN);
    Unary<v1::ListTokensRequest, v1::ListTokensResponse>(admin, ROLE_ADMIN);
    Streaming<v1::BackupRequest>(admin, ROLE_ADMIN);
    Unary<v1::RerunCensusRequest, v1::RerunCensusResponse>(admin, ROLE_ADMIN);
    Unary<v1::DeleteSubmissionRequest, v1::DeleteSubmissionResponse>(admin, ROLE_ADMIN);
    Unary<v1::CollectUploadsRequest, v1::CollectUploadsResponse>(admin, ROLE_ADMIN);
  }

 private:
  template <typename Request, typename Response, typename Target>
  void Unary(Target& target, v1::Role role, CallKind kind = kBrief) {
    Route(*Request::descriptor(), role, kind,
          [&target](Stream& stream) { return Answer<Request, Response>(target, stream); });
  }

  template <typename Request, typename Target>
  void Streaming(Target& target, v1::Role role) {
    Route(*Request::descriptor(), role, kWatch, [&target](Stream& stream) -> absl::Status {
      ASSIGN_OR_RETURN(const Request request, ReadRequest<Request>(stream));
      return target.Handle(request, stream);
    });
  }

  // Serves the method that takes this request. To gRPC each is a stream both ways, which is the
  // same on the wire.
  void Route(const google::protobuf::Descriptor& request, v1::Role role, CallKind kind,
             const std::function<absl::Status(Stream&)>& handle) {
    const std::string method(absl::StripSuffix(request.name(), "Request"));
    const auto serve = [=, this](Server* /*self*/, grpc::ServerContext* context,
                                 GrpcCall::Bytes* bytes) {
      GrpcCall call(shared_, *context, *bytes);
      absl::Status status = call.Admit(role, kind);
      if (status.ok()) status = handle(call);
      metrics_.CountRpc(method, absl::StatusCodeToString(status.code()));
      return call.Finish(status);
    };
    using Handler =
        grpc::internal::BidiStreamingHandler<Server, grpc::ByteBuffer, grpc::ByteBuffer>;
    const std::string& path = paths_.emplace_back(
        absl::StrCat("/", request.file()->service(0)->full_name(), "/", method));
    AddMethod(std::make_unique<grpc::internal::RpcServiceMethod>(
                  path.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING,
                  std::make_unique<Handler>(serve, this).release())
                  .release());
  }

  GrpcCall::Shared shared_;
  Metrics& metrics_;
  // gRPC points into these.
  std::list<std::string> paths_;
  Listener listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Options& options,
                                                              Admission& admission,
                                                              Handlers& handlers,
                                                              AdminHandlers& admin,
                                                              Metrics& metrics) {
  auto server = std::make_unique<Server>(options, admission, metrics);
  server->AddRoutes(handlers);
  server->AddRoutes(admin);
  EnableHealthAndReflection();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(limits::kRequestBytes)
      .SetResourceQuota(grpc::ResourceQuota()
                            .Resize(kBufferBytes)
                            .SetMaxThreads(admission.Capacity() + kSpareThreads))
      .RegisterService(server.get());
  RETURN_IF_ERROR(server->listener().Listen(builder, options.address, options.tls));
  return server;
}

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::StartHealthOnly(
    const std::string& address) {
  auto listener = std::make_unique<Listener>();
  EnableHealthAndReflection();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kHealthRequestBytes)
      .SetResourceQuota(
          grpc::ResourceQuota().Resize(kHealthBufferBytes).SetMaxThreads(kHealthThreads));
  RETURN_IF_ERROR(listener->Listen(builder, address, Tls()));
  return listener;
}

}  // namespace census
