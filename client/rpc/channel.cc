#include "client/rpc/channel.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <grpcpp/create_channel.h>

#include "client/errors.h"
#include "client/project/text_file.h"
#include "proto/support/loopback.h"

namespace census::client {
namespace {

// gRPC would only say that it can't connect.
std::string ReadPem(const std::filesystem::path& file, std::string_view kind) {
  if (file.empty()) return "";
  std::string text = ReadText(file);
  if (!absl::StrContains(text, absl::StrCat(kind, "-----")) || absl::StrContains(text, "ENCRYPTED"))
    throw BadInput(
        absl::StrCat(file.string(), ": this is not an unencrypted ", kind, " in PEM form"));
  return text;
}

}  // namespace

bool UsesTls(const std::string& address, const TlsOptions& tls) {
  return !tls.plaintext &&
         (tls.forced || !tls.ca.empty() || !tls.certificate.empty() || !IsLoopback(address));
}

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const TlsOptions& tls) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // A server that has stopped keeps its connections open, and only a ping shows that.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (IsLoopback(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto credentials =
      UsesTls(address, tls)
          ? grpc::SslCredentials({.pem_root_certs = ReadPem(tls.ca, "CERTIFICATE"),
                                  .pem_private_key = ReadPem(tls.key, "PRIVATE KEY"),
                                  .pem_cert_chain = ReadPem(tls.certificate, "CERTIFICATE")})
          : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

}  // namespace census::client
