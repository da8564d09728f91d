#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "server/web/view.h"

namespace census {

struct CensusPageOptions {
  // As it was asked for, so that the page's links lead to the same members.
  std::string battery;
  // From 1.
  int page = 1;
  // If set, the page on which this family starts, whatever `page` says.
  std::string family;
  // The member that the reader has picked to compare with another.
  std::string picked_id;
};

// What templates/census.html shows. The first page leads with the overview. Members come by bucket,
// family and cluster, and those that weren't compared come last. Returns NOT_FOUND for a page or a
// family that the census lacks.
absl::StatusOr<Json> CensusPage(const v1::Census& census, const CensusPageOptions& options);

}  // namespace census
