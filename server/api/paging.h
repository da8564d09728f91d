// The opaque strings of the API: stream cursors and page tokens. Malformed ones are
// INVALID_ARGUMENT.

#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace census {

std::string FormatCursor(int64_t position);
// An empty cursor is position 0, before every event.
absl::StatusOr<int64_t> ParseCursor(std::string_view cursor);

struct Page {
  int size;
  // The sort key of the previous page's last item. Empty strings for the first page.
  std::vector<std::string> after;
};

absl::StatusOr<Page> ParsePage(int page_size, std::string_view token, size_t key_parts);
// The parts may hold no line end.
std::string PageToken(const std::vector<std::string>& key);

}  // namespace census
