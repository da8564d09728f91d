#include "server/core/papers.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

namespace census {
namespace {

// Leaves at least one character.
bool ConsumeAny(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
    return text != prefix && absl::ConsumePrefix(&text, prefix);
  });
}

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

// As 1706.03762, or as hep-th/9901001.
bool IsArxivId(std::string_view id) {
  constexpr size_t kOldDigits = 7;
  if (id.find('.') == 4 && IsNumber(id.substr(0, 4))) return IsNumber(id.substr(5));
  const std::string_view number = id.substr(id.find('/') + 1);
  return number != id && absl::ascii_isalpha(id[0]) && number.size() == kOldDigits &&
         IsNumber(number);
}

}  // namespace

std::string PaperKey(std::string_view id) {
  const std::string lower =
      absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(id)), {{"%2f", "/"}});
  std::string_view key = lower;
  ConsumeAny(key, {"https://", "http://"});
  ConsumeAny(key, {"www."});
  const bool is_arxiv_link = ConsumeAny(key, {"arxiv.org/", "export.arxiv.org/"}) &&
                             ConsumeAny(key, {"abs/", "pdf/", "html/"});
  if (is_arxiv_link || ConsumeAny(key, {"doi.org/", "dx.doi.org/"}))
    key = absl::StripSuffix(key.substr(0, key.find_first_of("?#", 1)), "/");
  if (is_arxiv_link) absl::ConsumeSuffix(&key, ".pdf");
  if (ConsumeAny(key, {"arxiv:", "doi:"})) key = absl::StripLeadingAsciiWhitespace(key);
  // The DOI that arXiv gives to each of its papers.
  ConsumeAny(key, {"10.48550/arxiv."});
  const size_t version = key.rfind('v');
  const bool has_version = version != std::string_view::npos && IsNumber(key.substr(version + 1)) &&
                           IsArxivId(key.substr(0, version));
  return std::string(has_version ? key.substr(0, version) : key);
}

}  // namespace census
