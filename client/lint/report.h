// A lint's results, for people and for CI systems.

#pragma once

#include <string>

#include "census/v1/check.pb.h"

namespace census::client {

// FILE:LINE: kind: evidence, for each finding that counts.
std::string FindingLines(const v1::LintReport& report);
// A line for each gap, and one that sums up.
std::string ClosingLines(const v1::LintReport& report);

// A workflow command for each finding that counts.
std::string GithubAnnotations(const v1::LintReport& report);
// SARIF 2.1.0. Findings that don't count are suppressed, and gaps are notifications.
std::string Sarif(const v1::LintReport& report);

}  // namespace census::client
