// Stream cursors and page tokens.

#include <absl/strings/match.h>

#include "server/api/paging.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using census::fuzz::Require;
  const std::string_view text = census::fuzz::TextOf(data, size);
  if (const auto position = census::ParseCursor(text); position.ok())
    Require(*position >= 0 && census::ParseCursor(census::FormatCursor(*position)) == position);
  for (const size_t parts : {1, 2}) {
    const auto page = census::ParsePage(static_cast<int>(size) - 1, text, parts);
    if (!page.ok()) continue;
    Require(page->after.size() == parts && page->size > 0 && page->size <= 1000);
    Require(census::ParsePage(0, census::PageToken(page->after), parts).value().after ==
            page->after);
  }
  if (!absl::StrContains(text, '\n'))
    Require(census::ParsePage(0, census::PageToken({std::string(text)}), 1).value().after[0] ==
            text);
  return 0;
}
