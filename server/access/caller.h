#pragma once

#include <optional>
#include <string>

#include <absl/status/status.h>

#include "census/v1/access.pb.h"

namespace census {

// Whom a request is from, and what they may do.
struct Caller {
  // Returns PERMISSION_DENIED, or UNAUTHENTICATED for a caller without a token.
  absl::Status Require(v1::Role needed) const;

  // Its token's. Empty without one.
  std::string name;
  v1::Role role = v1::ROLE_UNSPECIFIED;
  // Absent on a server without tokens, whose user is the only caller.
  struct Quota {
    int requests_per_minute;
    int max_queued_jobs;
    int max_stored_mib;
  };
  std::optional<Quota> quota;
};

}  // namespace census
