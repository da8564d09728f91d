// Compares what an implementation does now with what the lock holds.

#pragma once

#include <optional>
#include <string>

#include "census/v1/check.pb.h"
#include "client/check/lock.h"

namespace census::client {

// An implementation as it ran.
struct Observed {
  Locked locked;
  // With the one source that it is for, and its definition.
  v1::GetMemberResponse details;
  // From census.toml. 0 leaves the lock's own.
  double tolerance = 0;
};

// Returns the problem that it added to `result`.
v1::Problem& AddProblem(v1::ProblemKind kind, const std::string& message, const std::string& path,
                        int line, v1::CheckResult& result);

// What changed and by how much, such as "moved by at least 0.12, …".
std::optional<std::string> ChangeOf(const v1::Sketch& before, const v1::Sketch& now,
                                    double tolerance = 0);

// Its problems have places relative to the repository's root. Requires a compared member.
v1::CheckResult Changes(const Locked& before, const Observed& now);

// The lines of its definition that `old_text` lacks, without their path.
std::vector<v1::Location> NewLines(std::string_view old_text, const Observed& now);

}  // namespace census::client
