#pragma once

#include <stop_token>

#include "census/internal/v1/awaited.pb.h"
#include "server/examiner/examiner.h"

namespace census {

// Returns NOT_FOUND for a symbol that its file doesn't define.
absl::StatusOr<wire::AwaitedAnswer> AnswerAwaited(Examiner& examiner,
                                                  const wire::AwaitedRequest& awaited,
                                                  const std::stop_token& stop);

}  // namespace census
