#include "server/access/admission.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kMaxBriefCalls = 512;
constexpr int kMaxAwaitedRequests = 64;

std::string SecretIn(std::string_view authorization) {
  const std::pair<std::string_view, std::string_view> words =
      absl::StrSplit(authorization, absl::MaxSplits(' ', 1));
  const std::string_view credentials = absl::StripAsciiWhitespace(words.second);
  if (absl::EqualsIgnoreCase(words.first, "Bearer")) return std::string(credentials);
  std::string login;
  if (!absl::EqualsIgnoreCase(words.first, "Basic") || !absl::Base64Unescape(credentials, &login))
    return "";
  return login.substr(login.find(':') + 1);
}

}  // namespace

Admission::Admission(const Options& options, Tokens& tokens)
    : options_(options),
      tokens_(tokens),
      slots_{Slots(kMaxBriefCalls, "open calls"),
             Slots(options.max_uploads, "uploads (--max-uploads)"),
             Slots(options.max_watchers, "watchers (--max-watchers)"),
             Slots(kMaxAwaitedRequests, "diffs and matches")} {}

int Admission::Capacity() const {
  return kMaxBriefCalls + options_.max_uploads + options_.max_watchers + kMaxAwaitedRequests;
}

absl::StatusOr<Caller> Admission::Identify(const Credentials& credentials, v1::Role needed) {
  const std::string& authorization = credentials.authorization;
  ASSIGN_OR_RETURN(const Tokens::Lookup found, tokens_.Find(SecretIn(authorization)));
  if (options_.always_open ||
      (!found.any_exists && (options_.trusts_all || credentials.is_own_user()))) {
    return Caller{.role = v1::ROLE_ADMIN};
  }
  Caller::Quota quota = options_.default_quota;
  Caller caller{.role = options_.public_read ? v1::ROLE_READ : v1::ROLE_UNSPECIFIED};
  if (!found.any_exists && caller.role < needed) {
    return absl::PermissionDeniedError(
        "this server has no tokens, so it answers only the user who runs it. That user can let you "
        "in with `census token create`");
  }
  if (const auto& token = found.token) {
    if (token->unconfirmed()) {
      return absl::UnauthenticatedError(
          "the token was restored from a backup, and waits for `census token confirm`");
    }
    caller = {.name = token->name(), .role = token->role()};
    if (token->requests_per_minute() > 0) quota.requests_per_minute = token->requests_per_minute();
    if (token->max_queued_jobs() > 0) quota.max_queued_jobs = token->max_queued_jobs();
    if (token->max_stored_mib() > 0) quota.max_stored_mib = token->max_stored_mib();
  } else if (!authorization.empty()) {
    return absl::UnauthenticatedError("the token is unknown, or has been revoked");
  }
  caller.quota = quota;
  RETURN_IF_ERROR(caller.Require(needed));
  return caller;
}

absl::StatusOr<Admission::Pass> Admission::Admit(const Credentials& credentials, v1::Role needed,
                                                 CallKind kind) {
  ASSIGN_OR_RETURN(Caller caller, Identify(credentials, needed));
  RETURN_IF_ERROR(rates_.Take(caller, absl::Now()));
  ASSIGN_OR_RETURN(Slots::Held slot, slots_.at(static_cast<size_t>(kind)).Take(caller));
  return Pass{.caller = std::move(caller), .slot = std::move(slot)};
}

}  // namespace census
