#include "client/report/document.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "proto/support/words.h"

namespace census::client {
namespace {

constexpr size_t kTextWidth = 100;

std::string Indent(int depth) {
  std::string spaces(2 * static_cast<size_t>(depth), ' ');
  return spaces;
}

// More backticks than `text` has in a row.
std::string Fence(std::string_view text, size_t least) {
  std::string fence(least, '`');
  while (absl::StrContains(text, fence)) fence += '`';
  return fence;
}

std::string Wrapped(std::string_view text) {
  std::string wrapped;
  size_t column = 0;
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (column > 0) {
      // At the start of a line, :: would be a command to GitHub.
      const bool fits =
          column + word.size() < kTextWidth || absl::StrContains(word, "::") || word.empty();
      wrapped += fits ? ' ' : '\n';
      column = fits ? column + 1 : 0;
    }
    wrapped += word;
    column += word.size();
  }
  return wrapped;
}

}  // namespace

std::string Document::Plain(std::string_view text) const {
  std::string plain;
  for (const char c : Printable(text)) {
    if (markdown_ && absl::StrContains("\\`*_[]<>|~&#!", c)) plain += '\\';
    plain += c;
  }
  return plain;
}

std::string Document::Code(std::string_view text) const {
  if (!markdown_ || text.empty()) return Printable(text);
  const std::string fence = Fence(text, 1);
  const std::string_view gap = fence.size() > 1 ? " " : "";
  return absl::StrCat(fence, gap, Printable(text), gap, fence);
}

void Document::StartBlock() {
  if (!text_.empty()) text_ += '\n';
  in_list_ = false;
}

void Document::Heading(int level, std::string_view text) {
  StartBlock();
  if (markdown_) {
    absl::StrAppend(&text_, std::string(level, '#'), " ", text, "\n");
  } else {
    const std::string rule(std::min(text.size(), kTextWidth), level == 1 ? '=' : '-');
    absl::StrAppend(&text_, text, "\n", rule, "\n");
  }
}

void Document::Paragraph(std::string_view text) {
  StartBlock();
  absl::StrAppend(&text_, markdown_ ? std::string(text) : Wrapped(text), "\n");
}

void Document::Item(int depth, std::string_view text) {
  if (!in_list_) StartBlock();
  in_list_ = true;
  absl::StrAppend(&text_, Indent(depth), "- ", text, "\n");
}

void Document::Detail(int depth, std::string_view text) {
  absl::StrAppend(&text_, Indent(depth + 1), markdown_ ? "- " : "  ", text, "\n");
}

void Document::Listing(int depth, std::string_view lines) {
  const std::string indent = Indent(depth + (markdown_ ? 2 : 3));
  const std::string fence = markdown_ ? absl::StrCat(indent, Fence(lines, 3), "\n") : "";
  text_ += fence;
  for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    absl::StrAppend(&text_, indent, Printable(line), "\n");
  }
  text_ += fence;
}

}  // namespace census::client
