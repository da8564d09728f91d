#pragma once

#include <stop_token>

#include "census/internal/v1/errand.pb.h"
#include "server/examiner/examiner.h"

namespace census {

// Returns NOT_FOUND for a symbol that its file doesn't define.
absl::StatusOr<wire::ErrandAnswer> RunErrand(Examiner& examiner, const wire::Errand& errand,
                                             const std::stop_token& stop);

}  // namespace census
