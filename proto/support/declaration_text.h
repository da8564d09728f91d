// Writes the lines of census.toml, for the file itself and as advice in a report or a page.

#pragma once

#include <string>
#include <string_view>

#include "census/v1/census.pb.h"

namespace census {

std::string TomlString(std::string_view text);
// In quotes only if it needs them.
std::string TomlKey(const std::string& name);

// An [[implementation]] entry with the arguments that the member was given. For one that failed,
// it also lists the defaults that the failing line depends on, and marks what to change.
std::string DeclarationText(const v1::Member& member, const v1::Source& source);

// What to do about a member that failed. Either may be empty.
struct NextStep {
  std::string advice;
  // To put in census.toml, and change.
  std::string declaration;
};
NextStep NextStepFor(const v1::Member& member);

}  // namespace census
