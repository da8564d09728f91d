#pragma once

#include <absl/status/statusor.h>

#include "server/store/censuses.h"
#include "server/web/view.h"

namespace census {

// What templates/census.html shows on the page with this number, from 1. Members come by bucket,
// family and cluster, and those that weren't compared come last. Returns NOT_FOUND past the end.
absl::StatusOr<Json> CensusPage(const v1::Census& census, int page, Censuses& store);

}  // namespace census
