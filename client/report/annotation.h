// What GitHub Actions shows beside a line of a pull request.

#pragma once

#include <string>
#include <string_view>

#include "census/v1/census.pb.h"

namespace census::client {

// A path from the current folder, as CI systems want it: from GITHUB_WORKSPACE, if that is set.
std::string WorkspacePath(const std::string& path);

// One line with a workflow command. `message` must be printable already, but for its line ends.
std::string Annotation(const v1::Location& location, std::string_view title,
                       std::string_view message);

}  // namespace census::client
