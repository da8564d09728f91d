#include "client/errors.h"

#include <algorithm>
#include <iostream>
#include <numeric>
#include <vector>

#include <absl/strings/ascii.h>

#include "client/report/progress.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view Nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string lower = absl::AsciiStrToLower(word);
  return std::ranges::min(candidates, {},
                          [&](std::string_view other) { return EditDistance(lower, other); });
}

void Warn(std::string_view message) {
  PrintAboveProgress(std::cerr, "census: " + Printable(message) + "\n");
}

}  // namespace census::client
