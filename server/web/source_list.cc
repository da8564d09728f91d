#include "server/web/source_list.h"

#include <algorithm>

#include "server/core/status_macros.h"

namespace census {

absl::StatusOr<Json> SourceList(SourceQuery query, int page, const std::string& base,
                                Censuses& store) {
  query.offset = int64_t{std::max(page, 1) - 1} * kPageSize;
  query.limit = kPageSize;
  ASSIGN_OR_RETURN(const FoundSources found, store.ListSources(query));
  Json view = {{"members", Json::array()}, {"total", found.total}};
  ASSIGN_OR_RETURN(view["paging"], Paging(page, found.total, base));
  for (const v1::Member& member : found.members) view["members"].push_back(View(member));
  return view;
}

}  // namespace census
