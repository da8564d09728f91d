#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "server/store/censuses.h"
#include "server/web/view.h"

namespace census {

// What templates/member.html shows, but for the corrections. Its code is that of the copy with this
// CopyId, if there is one. Returns NOT_FOUND if there is no such member.
absl::StatusOr<Json> MemberPage(const std::string& id, const std::string& copy_id, Censuses& store);

}  // namespace census
