#include "server/access/caller.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace census {
namespace {

std::string NameOf(v1::Role role) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
}

}  // namespace

absl::Status Caller::Require(v1::Role needed) const {
  if (role >= needed) return absl::OkStatus();
  if (name.empty()) {
    return absl::UnauthenticatedError(
        absl::StrCat("this needs a token with the role ", NameOf(needed)));
  }
  return absl::PermissionDeniedError(absl::StrCat(
      "this needs the role ", NameOf(needed), ", and the token '", name, "' has ", NameOf(role)));
}

}  // namespace census
