#pragma once

#include <stop_token>

#include "census/internal/v1/awaited.pb.h"
#include "server/examiner/examiner.h"

namespace census {

// Examiner::Fit, by way of the cache.
using CachedFit = absl::FunctionRef<absl::StatusOr<wire::Result>(const wire::Job&)>;

// Returns the diff, the record, the member or the scan that is asked for. Fails as Examiner does,
// and with NOT_FOUND for a symbol that its file doesn't define.
absl::StatusOr<wire::AwaitedAnswer> AnswerAwaited(const wire::AwaitedRequest& awaited,
                                                  Examiner& examiner, CachedFit fit,
                                                  const std::stop_token& stop);

}  // namespace census
