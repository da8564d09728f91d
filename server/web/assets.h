#pragma once

#include <map>
#include <string_view>

namespace census {

// The files of static/ and templates/, by their paths, as they are compiled in.
const std::map<std::string_view, std::string_view>& Assets();

}  // namespace census
