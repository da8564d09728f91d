#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "census/v1/census.pb.h"

namespace census::client {

// Reads CSV, JSON Lines or a JSON list, as docs/reference/pages.md describes them. A paper's title
// and origin may be empty. Throws Error, with `file` and the line.
std::vector<v1::Paper> ParsePaperList(std::string_view text, const std::string& file);

}  // namespace census::client
