#pragma once

#include <string>
#include <string_view>

namespace census {

// The same for the spellings of one paper's id: in any letter case, with or without "arXiv:" or
// "doi:", as a link, and in any arXiv version.
std::string PaperKey(std::string_view id);

}  // namespace census
