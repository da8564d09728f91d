#include "server/api/grpc_call.h"

#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/time_util.h>

#include "census/internal/v1/error_details.pb.h"
#include "proto/support/metadata.h"
#include "proto/support/words.h"
#include "server/access/local_peer.h"
#include "server/core/bounded_parse.h"
#include "server/core/limits.h"
#include "server/core/messages.h"
#include "server/core/overload.h"
#include "server/core/status_macros.h"
#include "utf8_validity.h"

namespace census {
namespace {

// How soon an open call notices that its token has been revoked.
constexpr absl::Duration kIdentifyInterval = absl::Seconds(1);
// A message may quote the request. Clients drop trailers of over 8 KiB, and each byte may take
// three.
constexpr size_t kMessageBytes = 2000;

std::string MessageOf(const absl::Status& status) {
  std::string text = Printable(status.message()).substr(0, kMessageBytes);
  text.resize(utf8_range::SpanStructurallyValid(text));
  return text;
}

std::string RetryDetails(grpc::StatusCode code, const std::string& message, int64_t milliseconds) {
  wire::RetryInfo info;
  *info.mutable_retry_delay() =
      google::protobuf::util::TimeUtil::MillisecondsToDuration(milliseconds);
  wire::RpcStatus details;
  details.set_code(code);
  details.set_message(message);
  google::protobuf::Any& any = *details.add_details();
  any.set_type_url("type.googleapis.com/google.rpc.RetryInfo");
  any.set_value(info.SerializeAsString());
  return details.SerializeAsString();
}

// From HOST:PORT.
std::pair<std::string, int> SplitOffPort(std::string_view address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  std::ignore = absl::SimpleAtoi(address.substr(colon + 1), &port);
  return {absl::StrReplaceAll(address.substr(0, colon),
                              {{"[", ""}, {"]", ""}, {"%5B", ""}, {"%5D", ""}}),
          port};
}

// `peer` is as "ipv4:127.0.0.1:50000", or "ipv6:%5B::1%5D:50000".
bool IsOwnUser(std::string_view peer, const std::string& address) {
  // Without tokens, only its owner may open the socket's file.
  if (address.starts_with("unix:")) return true;
  const auto [peer_host, peer_port] = SplitOffPort(peer.substr(peer.find(':') + 1));
  auto [own_host, own_port] = SplitOffPort(address);
  if (absl::EqualsIgnoreCase(own_host, "localhost"))
    own_host = peer.starts_with("ipv4:") ? "127.0.0.1" : "::1";
  return census::IsOwnUser(
      {.peer_host = peer_host, .peer_port = peer_port, .own_host = own_host, .own_port = own_port});
}

}  // namespace

Credentials GrpcCall::Shown() const {
  Credentials shown{
      .is_own_user = [this] { return IsOwnUser(context_.peer(), shared_.address()); }};
  const auto found = context_.client_metadata().find(kAuthorizationKey);
  if (found != context_.client_metadata().end())
    shown.authorization.assign(found->second.begin(), found->second.end());
  return shown;
}

absl::Status GrpcCall::Admit(v1::Role needed, CallKind kind) {
  needed_ = needed;
  identified_at_ = absl::Now();
  ASSIGN_OR_RETURN(pass_, shared_.admission.Admit(Shown(), needed, kind));
  return absl::OkStatus();
}

absl::Status GrpcCall::Interruption() {
  if (shared_.stopping) return absl::UnavailableError("the server is stopping");
  if (context_.IsCancelled()) return absl::CancelledError("the caller has gone");
  if (absl::Now() < identified_at_ + kIdentifyInterval) return absl::OkStatus();
  identified_at_ = absl::Now();
  // Until it has the headers, nginx doesn't take our pings for a sign of life.
  if (!std::exchange(has_sent_headers_, true)) bytes_.SendInitialMetadata();
  return shared_.admission.Identify(Shown(), needed_).status();
}

bool GrpcCall::Transfer(absl::FunctionRef<bool()> transfer) {
  return shared_.stalls.Run(transfer, [this] { context_.TryCancel(); });
}

absl::StatusOr<bool> GrpcCall::Read(google::protobuf::Message& message) {
  grpc::ByteBuffer buffer;
  if (!Transfer([&] { return bytes_.Read(&buffer); })) return false;
  if (caller().role < v1::ROLE_SUBMIT && buffer.Length() > limits::kReaderRequestBytes) {
    return absl::InvalidArgumentError(absl::StrCat("a reader's request may have ",
                                                   limits::kReaderRequestBytes, " bytes at most"));
  }
  grpc::Slice whole;
  if (!buffer.DumpToSingleSlice(&whole).ok())
    return absl::InvalidArgumentError("a message is damaged");
  buffer.Clear();
  RETURN_IF_ERROR(
      ParseBounded({reinterpret_cast<const char*>(whole.begin()), whole.size()}, message));
  return true;
}

absl::Status GrpcCall::Write(const google::protobuf::Message& message) {
  const grpc::Slice whole(message.SerializeAsString());
  const grpc::ByteBuffer buffer(&whole, 1);
  has_sent_headers_ = true;
  if (Transfer([&] { return bytes_.Write(buffer); })) return absl::OkStatus();
  return absl::CancelledError("the caller has gone");
}

grpc::Status GrpcCall::Finish(const absl::Status& status) {
  const auto code = static_cast<grpc::StatusCode>(status.code());
  const std::string message = MessageOf(status);
  // With a delay, a client can tell our own UNAVAILABLE from a server that it can't reach.
  if (!absl::IsResourceExhausted(status) && !absl::IsUnavailable(status)) return {code, message};
  const int64_t milliseconds =
      absl::ToInt64Milliseconds(absl::Ceil(RetryDelayOf(status), absl::Milliseconds(1)));
  context_.AddTrailingMetadata(kRetryDelayKey, absl::StrCat(milliseconds));
  return {code, message, RetryDetails(code, message, milliseconds)};
}

}  // namespace census
