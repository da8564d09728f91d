#pragma once

#include <string>

namespace census {

// Sends the log to stderr. As JSON, each line is an object, and the `key=value` words at the start
// of a message become its fields.
void ConfigureLogging(const std::string& level, bool json);

}  // namespace census
