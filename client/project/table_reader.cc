#include "client/project/table_reader.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Of a text that starts with a quote: the next one that isn't doubled.
size_t ClosingQuote(std::string_view text) {
  size_t at = text.find('"', 1);
  while (at != kNone && text.substr(at).starts_with(R"("")")) at = text.find('"', at + 2);
  return at;
}

}  // namespace

TableReader::TableReader(std::string_view text, std::string file, std::string_view header_word)
    : rest_(text), file_(std::move(file)) {
  // A title or comments may stand above the header.
  const std::string lower = absl::AsciiStrToLower(rest_.substr(0, 4096));
  std::string_view header;
  for (const std::string_view line : absl::StrSplit(lower, '\n')) {
    if (header.empty() && absl::StrContains(line, header_word) &&
        line.find_first_of(",;\t") != kNone)
      header = line;
  }
  header_is_quoted_ = header.starts_with('"');
  separator_ =
      std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return std::ranges::count(header, c); });
  // Excel may name the separator in a line of its own.
  if (rest_.size() > 5 && rest_.starts_with("sep=") && rest_[5] == '\n') {
    separator_ = rest_[4];
    rest_.remove_prefix(5);
  }
}

std::vector<std::string> TableReader::Next() {
  while (!rest_.empty()) {
    place_ = Place(file_, line_++);
    std::vector<std::string> cells;
    do {
      cells.push_back(Cell());
    } while (Consume(separator_));
    Consume('\n');
    if (std::ranges::any_of(cells, [](const std::string& cell) { return !OneLine(cell).empty(); }))
      return cells;
  }
  return {};
}

bool TableReader::Consume(char c) { return absl::ConsumePrefix(&rest_, std::string_view(&c, 1)); }

bool TableReader::IsQuoting(std::string_view between, bool ends_cell) const {
  if (separator_ != '\t') {
    if (ends_cell) return true;
    if (!absl::StrContains(between, '\n')) return false;
    throw BadInput(place_ + ": a quote is never closed");
  }
  // Most writers of tabs never quote. The others quote all cells, or those that need it.
  const bool holds_a_row = absl::StrContains(between, '\n') && absl::StrContains(between, '\t');
  return ends_cell && !holds_a_row &&
         (header_is_quoted_ || between.find_first_of("\",;\t\n") != kNone);
}

std::string TableReader::Cell() {
  while (Consume(' ')) {
  }
  const std::string stops = {separator_, '\n'};
  const size_t close = rest_.starts_with('"') ? ClosingQuote(rest_) : kNone;
  if (rest_.starts_with('"') && close == kNone && separator_ != '\t')
    throw BadInput(place_ + ": a quote is never closed");
  // In `"Why?" A study`, the quotes are the title's own.
  size_t end = std::min(rest_.find_first_of(stops), rest_.size());
  std::string cell(rest_.substr(0, end));
  if (close != kNone) {
    const size_t after = std::min(rest_.find_first_of(stops, close), rest_.size());
    const std::string_view between = rest_.substr(1, close - 1);
    if (IsQuoting(between,
                  absl::StripAsciiWhitespace(rest_.substr(close, after - close)) == "\"")) {
      cell = absl::StrReplaceAll(between, {{R"("")", R"(")"}});
      line_ += static_cast<int>(std::ranges::count(cell, '\n'));
      end = after;
    }
  }
  rest_.remove_prefix(end);
  return cell;
}

}  // namespace census::client
