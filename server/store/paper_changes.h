// An accepted change of paper holds for the member's code, wherever it is submitted, and for the
// sources that it changed, however they are edited.

#pragma once

#include <span>

#include "census/v1/correction.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Returns whether the change is for this source.
bool ApplyPaperChange(const v1::PaperChange& change, v1::Source& source);

// For a source that is to hold `member`. Of the changes that apply, the last wins.
v1::Source WithCorrectedPaper(Transaction& sql, const v1::Member& member,
                              std::span<const v1::Member> kin, v1::Source source);

}  // namespace census
