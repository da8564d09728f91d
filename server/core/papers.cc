#include "server/core/papers.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

namespace census {

std::string PaperKey(std::string_view id) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(id));
  std::string_view key = lower;
  for (const char* prefix : {"https://", "http://", "www.", "arxiv.org/abs/", "arxiv.org/pdf/",
                             "arxiv:", "doi.org/", "doi:"}) {
    if (key != prefix) absl::ConsumePrefix(&key, prefix);
  }
  if (absl::StrContains(lower, "arxiv.org/pdf/")) absl::ConsumeSuffix(&key, ".pdf");
  // As in 1706.03762v7.
  const size_t version = key.find_first_not_of("0123456789.");
  const bool is_arxiv = key.find('.') == 4 && version != std::string_view::npos &&
                        key[version] == 'v' &&
                        key.find_first_not_of("0123456789", version + 1) == std::string_view::npos;
  return std::string(is_arxiv ? key.substr(0, version) : key);
}

}  // namespace census
