#include "client/project/outline.h"

#include <algorithm>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace census::client {
namespace {

using Tokens = std::span<const std::string_view>;

bool IsLetter(char c) { return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c); }

// Words, and each other character but spaces.
std::vector<std::string_view> TokensOf(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    const auto letters = std::ranges::find_if_not(text, IsLetter) - text.begin();
    const std::string_view token = text.substr(0, std::max<size_t>(letters, 1));
    if (!absl::ascii_isspace(token.front())) tokens.push_back(token);
    text.remove_prefix(token.size());
  }
  return tokens;
}

void AddWords(Tokens tokens, Words& words) {
  for (const std::string_view token : tokens) {
    if (IsLetter(token.front())) words.emplace(token);
  }
}

bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

Tokens Before(Tokens tokens, std::string_view end) {
  return {tokens.begin(), std::ranges::find(tokens, end)};
}

Tokens After(Tokens tokens, std::string_view start) {
  return tokens.subspan(std::min(Before(tokens, start).size() + 1, tokens.size()));
}

std::vector<Outline::Import> ImportsIn(Tokens line) {
  std::vector<Outline::Import> imports;
  // An example in a docstring.
  if (line.front() == ">") return imports;
  for (; !line.empty(); line = After(line, ";")) {
    const Tokens statement = Before(Before(line, ";"), "#");
    const std::string from = absl::StrJoin(After(Before(statement, "import"), "from"), "");
    for (Tokens rest = After(statement, "import"); !rest.empty(); rest = After(rest, ",")) {
      const Tokens item = Before(Before(rest.subspan(rest.front() == "(" ? 1 : 0), ","), ")");
      const std::string name = absl::StrJoin(Before(item, "as"), "");
      if (name.empty()) continue;
      const Tokens alias = After(item, "as");
      imports.push_back({.module = from.empty() ? name : from,
                         .name = from.empty() ? "" : name,
                         .alias = std::string(alias.empty() ? item.front() : alias.front())});
    }
  }
  return imports;
}

// What a line of top-level code may bind or change.
void AddNames(Tokens line, Words& names) {
  if (line.front() == "async" || line.front() == "@") line = line.subspan(1);
  if (line.size() > 1 && IsAmong(line.front(), {"class", "def"})) {
    names.emplace(line[1]);
  } else if (const Tokens targets = Before(line, "="); targets.size() < line.size()) {
    AddWords(Before(targets, ":"), names);
  } else if (line.size() > 1 && line[1] == ".") {
    names.emplace(line.front());
  }
}

class Reader {
 public:
  Outline Read(std::string_view source) && {
    const std::string text =
        absl::StrReplaceAll(absl::StripPrefix(source, "\uFEFF"), {{"\r\n", "\n"}, {"\r", "\n"}});
    std::string joined;
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      ++number_;
      const bool in_list = IsOpenImport(joined.empty() ? line : joined);
      joined += in_list ? line.substr(0, line.find('#')) : line;
      if (joined.ends_with('\\')) {
        joined.back() = ' ';
      } else if (IsOpenImport(joined)) {
        joined += ' ';
      } else {
        Take(std::exchange(joined, ""));
      }
    }
    Take(joined);
    Close();
    return std::move(outline_);
  }

 private:
  static bool IsOpenImport(std::string_view line) {
    line = absl::StripLeadingAsciiWhitespace(line.substr(0, line.find('#')));
    if (!line.starts_with("from ") || absl::StrContains(line, ')')) return false;
    const std::vector<std::string_view> tokens = TokensOf(line);
    const Tokens items = After(tokens, "import");
    return !items.empty() && items.front() == "(";
  }

  void Take(std::string_view line) {
    const std::vector<std::string_view> tokens = TokensOf(line);
    const bool in_string = in_string_;
    for (size_t at = 0; (at = line.find(R"(""")", at)) != std::string_view::npos; at += 3)
      in_string_ = !in_string_;
    if (tokens.empty() || tokens.front() == "#") return;

    const std::vector<Outline::Import> imports = ImportsIn(tokens);
    outline_.imports.insert(outline_.imports.end(), imports.begin(), imports.end());
    const bool only_imports = !imports.empty() && IsAmong(tokens.front(), {"from", "import"}) &&
                              !absl::StrContains(line, ';');
    const bool starts = !in_string && (IsLetter(line.front()) || line.front() == '@') &&
                        !IsAmong(tokens.front(), {"elif", "else", "except", "finally"});
    if (starts) Start(tokens);
    if (starts && only_imports) {
      for (const Outline::Import& import : imports) AddBlock(import);
      return;
    }
    if (!only_imports && !block_.names.contains("__all__")) AddWords(tokens, outline_.words);
    if (is_compound_) {
      AddNames(tokens, block_.names);
      for (const Outline::Import& import : imports) block_.names.insert(import.alias);
    }
    AddWords(Before(tokens, "#"), block_.words);
    absl::StrAppend(&block_.text, absl::StripTrailingAsciiWhitespace(line), "\n");
    block_.last_line = number_;
  }

  void Start(Tokens line) {
    if (!is_decorated_) {
      Close();
      block_.first_line = number_;
    }
    is_decorated_ = line.front() == "@";
    is_compound_ = IsAmong(line.front(), {"for", "if", "try", "with"}) &&
                   (line.size() < 2 || line[1] != "__name__");
    block_.is_definition = IsAmong(line.front(), {"class", "def"}) && line.size() > 1;
    if (!is_decorated_ && !is_compound_) AddNames(line, block_.names);
  }

  void AddBlock(const Outline::Import& import) {
    outline_.blocks.push_back({.names = {import.alias},
                               .words = {import.name},
                               .text = absl::StrCat(import.module, " ", import.name),
                               .first_line = number_,
                               .last_line = number_});
  }

  void Close() {
    if (!block_.names.empty()) outline_.blocks.push_back(std::move(block_));
    block_ = {};
  }

  Outline outline_;
  Outline::Block block_;
  int number_ = 0;
  bool in_string_ = false;
  bool is_decorated_ = false;
  // Any of its lines may bind a name.
  bool is_compound_ = false;
};

}  // namespace

Outline OutlineOf(std::string_view source) { return Reader().Read(source); }

Words WordsOf(std::string_view text) {
  Words words;
  AddWords(TokensOf(text), words);
  return words;
}

}  // namespace census::client
