// Results from an earlier battery, which stand in until their sources have been run again.

#pragma once

#include <string>
#include <vector>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// Whether the source has a later submission than this one, under any battery.
bool HasLaterSubmission(Transaction& sql, const std::string& census, const v1::Source& source,
                        int64_t submission);

// Whether the member is from another battery, and every source that holds it has a later
// submission.
bool IsOutdated(Transaction& sql, const v1::Member& member);

// The census's members under earlier batteries, with those of their sources that have no later
// submission.
std::vector<wire::Result> StandIns(Transaction& sql, const std::string& census);

}  // namespace census
