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

// Takes up to one item more than the page holds. Moves the page's items to `list`, and returns the
// next page's token, which is empty after the last. `key` are the getters of the sort key.
template <typename Item, typename List, typename... Getter>
std::string FillPage(const Page& page, std::vector<Item> items, List& list, Getter... key) {
  const bool has_more = std::ssize(items) > page.size;
  if (has_more) items.pop_back();
  for (Item& item : items) list.Add(std::move(item));
  return has_more ? PageToken({(list[page.size - 1].*key)()...}) : "";
}

}  // namespace census
