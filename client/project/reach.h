#pragma once

#include <map>
#include <set>
#include <string>

#include "client/project/outline.h"

namespace census::client {

// The paths of the files whose code may use that of a changed one, directly or not, and those of
// the changed ones. An import counts for every file that the server may take it to mean, so there
// may be too many. `changed` has each such file as it was, and may name files that are gone.
std::set<std::string> FilesReaching(const std::map<std::string, Outline>& changed,
                                    const std::map<std::string, Outline>& files);

}  // namespace census::client
