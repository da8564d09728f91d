#include "server/access/caller.h"

#include <absl/strings/str_cat.h>

#include "proto/support/words.h"

namespace census {

absl::Status Caller::Require(v1::Role needed) const {
  if (role >= needed) return absl::OkStatus();
  if (name.empty()) {
    return absl::UnauthenticatedError(
        absl::StrCat("this needs a token with the role ", Spoken(needed)));
  }
  return absl::PermissionDeniedError(absl::StrCat(
      "this needs the role ", Spoken(needed), ", and the token '", name, "' has ", Spoken(role)));
}

}  // namespace census
