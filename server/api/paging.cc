#include "server/api/paging.h"

#include <algorithm>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace census {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;
constexpr std::string_view kTokenMark = "after\n";

}  // namespace

std::string FormatCursor(int64_t position) { return absl::StrCat("e", position); }

absl::StatusOr<int64_t> ParseCursor(std::string_view cursor) {
  int64_t position = 0;
  if (cursor.empty() ||
      (absl::ConsumePrefix(&cursor, "e") && absl::SimpleAtoi(cursor, &position) && position >= 0)) {
    return position;
  }
  return absl::InvalidArgumentError("the cursor is not one that this API returned");
}

absl::StatusOr<Page> ParsePage(int page_size, std::string_view token, size_t key_parts) {
  if (page_size < 0) return absl::InvalidArgumentError("the page size is negative");
  Page page{.size = page_size == 0 ? kDefaultPageSize : std::min(page_size, kMaxPageSize),
            .after = std::vector<std::string>(key_parts)};
  if (token.empty()) return page;

  std::string decoded;
  if (absl::WebSafeBase64Unescape(token, &decoded) && decoded.starts_with(kTokenMark)) {
    page.after = absl::StrSplit(decoded.substr(kTokenMark.size()), '\n');
    if (page.after.size() == key_parts) return page;
  }
  return absl::InvalidArgumentError("the page token is not one that this list returned");
}

std::string PageToken(const std::vector<std::string>& key) {
  return absl::WebSafeBase64Escape(absl::StrCat(kTokenMark, absl::StrJoin(key, "\n")));
}

}  // namespace census
