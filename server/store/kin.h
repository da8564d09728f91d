// A member's id changes with the battery, the profile and the fit's choices. A correction is about
// the code, so it also holds for the member's kin: those with its code and its declared arguments.

#pragma once

#include <vector>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// Those of the member's census that some correction names, as far as they bear on this source.
std::vector<v1::Member> CorrectedKin(Transaction& sql, const v1::Member& member,
                                     const v1::Source& source);

// Those that are in the census now, the member itself among them.
std::vector<wire::Result> PresentKin(Transaction& sql, const v1::Member& member);

}  // namespace census
