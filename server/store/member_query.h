#pragma once

#include <string>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/store/sql/database.h"

namespace census {

// The first `limit` members after `after_id` that meet the query's conditions, by id. Aborts with
// the errors of ListMembers.
std::vector<v1::Member> FindMembers(Transaction& sql, const v1::ListMembersRequest& query,
                                    const std::string& after_id, int limit);

}  // namespace census
