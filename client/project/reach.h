#pragma once

#include <map>
#include <set>
#include <string>

#include "client/project/outline.h"

namespace census::client {

// The paths of the files whose code may use that of a changed one, directly or not, and those of
// the changed ones. Modules are known by their last names alone, so there may be too many, wherever
// Python would look for them. `changed` may name files that are gone.
std::set<std::string> FilesReaching(const std::set<std::string>& changed,
                                    const std::map<std::string, Outline>& files);

}  // namespace census::client
