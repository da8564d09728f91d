// Writes the lines of census.toml.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "census/v1/census.pb.h"

namespace census::client {

std::string TomlString(std::string_view text);
// In quotes only if it needs them.
std::string TomlKey(const std::string& name);

// An [[implementation]] entry with the arguments that the member was given. For one that failed,
// it also lists the defaults that the failing line depends on, and marks what to change.
std::string DeclarationText(const v1::Member& member, const v1::Source& source);

// Adds entries to census.toml in the current folder, or begins one for `root`. What the user wrote
// stays. Throws Error, and changes nothing, if the result could not be read.
void AppendToConfig(const std::string& entries, const std::filesystem::path& root);

}  // namespace census::client
