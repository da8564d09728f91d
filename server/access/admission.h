// The one way in, for gRPC and the pages alike.
//
// A server that has never had a token has the user who runs it as its administrator. From the first
// token on, a caller has its token's role. Anyone else is at most a reader.

#pragma once

#include <array>
#include <functional>
#include <string>

#include "server/access/caller.h"
#include "server/access/quotas.h"
#include "server/store/tokens.h"

namespace census {

// Each has a limit of its own, so that many of one kind hold up no other.
enum class CallKind : uint8_t { kBrief, kUpload, kWatch, kAwaited };

// What a request shows of its sender.
struct Credentials {
  // The header of that name: "Bearer SECRET", or "Basic …" with the secret as its password.
  std::string authorization;
  // Whether it comes from the server's own user. Asked only while there are no tokens.
  std::function<bool()> is_own_user;
};

// Thread-safe.
class Admission {
 public:
  struct Options {
    bool public_read = false;
    // For a private server, whose socket only its owner can reach.
    bool always_open = false;
    // Without tokens, everyone is the administrator.
    bool trusts_all = false;
    // For tokens that set none, and for the public as a whole.
    Caller::Quota default_quota = {
        .requests_per_minute = 12'000, .max_queued_jobs = 25'000, .max_stored_mib = 20'480};
    int max_uploads = 64;
    int max_watchers = 512;
  };

  // To be kept for as long as the call is open.
  struct Pass {
    Caller caller;
    Slots::Held slot;
  };

  Admission(const Options& options, Tokens& tokens);

  // Returns UNAUTHENTICATED, PERMISSION_DENIED or RESOURCE_EXHAUSTED.
  absl::StatusOr<Pass> Admit(const Credentials& credentials, v1::Role needed, CallKind kind);

  // The same without the quotas, for a call that is open already.
  absl::StatusOr<Caller> Identify(const Credentials& credentials, v1::Role needed);

  // How many calls may be open, of all kinds together.
  int Capacity() const;

 private:
  const Options options_;
  Tokens& tokens_;
  RateLimiter rates_;
  // By kind.
  std::array<Slots, 4> slots_;
};

}  // namespace census
