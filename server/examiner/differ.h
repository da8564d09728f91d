// The work that a caller waits for, and that nothing keeps: a diff, or one implementation's run.

#pragma once

#include <optional>
#include <stop_token>

#include "server/examiner/examiner.h"

namespace census {

// An implementation to run.
struct Candidate {
  // Files with one declaration. Unused if there is a job.
  v1::Repository repository;
  // For a stored member: one of its jobs, and its recorded arguments.
  std::optional<wire::Job> job;
  v1::Arguments arguments;
};

// What the candidates of one errand share.
struct Errand {
  google::protobuf::Duration timeout;
  std::string submitter;
  // The files that aren't stored.
  Examiner::Contents contents;
};

// Both return NOT_FOUND for a symbol that its file doesn't define.
absl::StatusOr<v1::Diff> RunDiff(Examiner& examiner, const Errand& errand, const Candidate& a,
                                 const Candidate& b, const std::stop_token& stop);
absl::StatusOr<v1::Member> RunAlone(Examiner& examiner, const Errand& errand,
                                    const Candidate& candidate, const std::stop_token& stop);

}  // namespace census
