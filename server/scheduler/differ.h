#pragma once

#include <optional>
#include <stop_token>

#include "server/scheduler/examiner.h"

namespace census {

// One of the two implementations of a diff.
struct DiffSide {
  // Files with one declaration. Unused if there is a job.
  v1::Repository repository;
  // For a stored member: one of its jobs, and its recorded arguments.
  std::optional<wire::Job> job;
  v1::Arguments arguments;
};

// Scans, fits, probes and traces both sides on one worker. Returns NOT_FOUND for a symbol that its
// file doesn't define.
absl::StatusOr<v1::Diff> RunDiff(Examiner& examiner, const DiffSide& a, const DiffSide& b,
                                 const google::protobuf::Duration& timeout,
                                 const std::stop_token& stop);

}  // namespace census
