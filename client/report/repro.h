// Scripts in plain PyTorch that show a difference without Census.

#pragma once

#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

#include "client/project/candidate.h"

namespace census::client {

// A script that fails in an assertion while the two differ as `discrepancy` says. An empty one
// stands for their outputs with the arguments in `diff`. An error's message says why there is none.
absl::StatusOr<std::string> ReproScript(const v1::Diff& diff, const v1::Discrepancy& discrepancy,
                                        const Candidate& a, const Candidate& b, const Terms& terms);

// Returns the finding's own script, for the repository at this absolute root.
std::string FindingScript(const v1::Finding& finding, const std::filesystem::path& root);

// Writes a script, with a root that is above it made relative. Throws Error.
void SaveScript(const std::string& script, const std::filesystem::path& file);

// Tells the user that it wrote the script, or why there is none. Throws Error.
void WriteRepro(const absl::StatusOr<std::string>& script, const std::filesystem::path& file);

}  // namespace census::client
