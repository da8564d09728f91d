#pragma once

#include <filesystem>
#include <string>

namespace census::client {

// Adds entries to census.toml in the current folder, or begins one for `root`. What the user wrote
// stays. Throws Error, and changes nothing, if the result could not be read.
void AppendToConfig(const std::string& entries, const std::filesystem::path& root);

}  // namespace census::client
