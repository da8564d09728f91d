#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "server/store/censuses.h"
#include "server/web/view.h"

namespace census {

// What templates/sources.html shows: one page of the sources of a repository, a paper or a search.
// `page` and `base` are as for Paging.
absl::StatusOr<Json> SourceList(SourceQuery query, int page, const std::string& base,
                                Censuses& store);

}  // namespace census
