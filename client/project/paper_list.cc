#include "client/project/paper_list.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/struct.pb.h>

#include "client/errors.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

// By the column's name, in lower case and with letters only.
using Record = std::map<std::string, std::string>;
using Columns = std::initializer_list<const char*>;

// Earlier names win.
constexpr Columns kIdColumns = {"paperid", "arxivid", "id", "paper", "arxiv", "doi"};
constexpr Columns kTitleColumns = {"title", "papertitle"};
constexpr Columns kOriginColumns = {"origin", "source"};

std::string ColumnName(std::string_view written) {
  std::string name = absl::AsciiStrToLower(written);
  std::erase_if(name, [](char c) { return !absl::ascii_isalpha(c); });
  return name;
}

std::string Field(const Record& record, Columns columns) {
  for (const char* column : columns) {
    if (const auto found = record.find(column);
        found != record.end() && !OneLine(found->second).empty())
      return OneLine(found->second);
  }
  return "";
}

v1::Paper PaperOf(const Record& record, const std::string& place) {
  v1::Paper paper;
  paper.set_id(Field(record, kIdColumns));
  paper.set_title(Field(record, kTitleColumns));
  paper.set_origin(Field(record, kOriginColumns));
  if (paper.id().empty()) throw BadInput(place + ": this paper has no id");
  if (paper.id().find(',') == 4 &&
      paper.id().find_first_not_of("0123456789,") == std::string::npos) {
    throw BadInput(absl::StrCat(place, ": the id ", paper.id(),
                                " was saved as a number. Format that column as text"));
  }
  return paper;
}

// Reads rows of cells. Quoted cells may hold separators and line ends.
class CsvReader {
 public:
  CsvReader(std::string_view text, const std::string& file) : rest_(text), file_(file) {
    // Excel may name the separator in a line of its own.
    if (rest_.size() > 5 && rest_.starts_with("sep=") && rest_[5] == '\n') {
      separator_ = rest_[4];
      rest_.remove_prefix(5);
      return;
    }
    // A title or comments may stand above the header.
    const std::string lower = absl::AsciiStrToLower(rest_.substr(0, 4096));
    std::string_view header;
    for (const std::string_view line : absl::StrSplit(lower, '\n')) {
      if (header.empty() && absl::StrContains(line, "title") &&
          line.find_first_of(",;\t") != std::string_view::npos)
        header = line;
    }
    separator_ = std::ranges::max({',', ';', '\t'}, {},
                                  [&](char c) { return std::ranges::count(header, c); });
  }

  // Skips blank rows. Empty at the end.
  std::vector<std::string> Next() {
    while (!rest_.empty()) {
      place_ = Place(file_, line_++);
      std::vector<std::string> cells;
      do {
        cells.push_back(Cell());
      } while (Consume(separator_));
      Consume('\n');
      if (std::ranges::any_of(cells,
                              [](const std::string& cell) { return !OneLine(cell).empty(); }))
        return cells;
    }
    return {};
  }

  // Of the last row.
  const std::string& place() const { return place_; }

 private:
  bool Consume(char c) { return absl::ConsumePrefix(&rest_, std::string_view(&c, 1)); }

  std::string_view TakeUntil(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string Cell() {
    while (Consume(' ')) {
    }
    std::string cell;
    for (bool first = true; Consume('"'); first = false) {
      absl::StrAppend(&cell, first ? "" : "\"", TakeUntil("\""));
      if (!Consume('"')) throw BadInput(place_ + ": a quote is never closed");
    }
    line_ += static_cast<int>(std::ranges::count(cell, '\n'));
    return absl::StrCat(cell, TakeUntil(std::string{separator_, '\n'}));
  }

  std::string_view rest_;
  const std::string& file_;
  char separator_ = ',';
  int line_ = 1;
  std::string place_;
};

std::vector<v1::Paper> ParseCsv(std::string_view text, const std::string& file) {
  CsvReader reader(text, file);
  std::vector<std::string> header;
  const auto has = [&](Columns columns) {
    return std::ranges::find_first_of(header, columns) != header.end();
  };
  while (!has(kIdColumns) || !has(kTitleColumns)) {
    header = reader.Next();
    if (header.empty())
      throw BadInput(file + ": this is neither JSON, nor CSV with columns named 'id' and 'title'");
    std::ranges::transform(header, header.begin(), ColumnName);
  }
  std::vector<v1::Paper> papers;
  for (std::vector<std::string> cells; !(cells = reader.Next()).empty();) {
    Record record;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (i < header.size()) {
        record.emplace(header[i], cells[i]);
      } else if (!OneLine(cells[i]).empty()) {
        throw BadInput(reader.place() +
                       ": this row has more cells than the first. Put its title in quotes");
      }
    }
    papers.push_back(PaperOf(record, reader.place()));
  }
  return papers;
}

v1::Paper PaperOf(const google::protobuf::Value& object, const std::string& place) {
  if (!object.has_struct_value()) throw BadInput(place + ": this is not a JSON object");
  Record record;
  for (const auto& [key, value] : object.struct_value().fields()) {
    const std::string name = ColumnName(key);
    const double number = value.number_value();
    // As a number, 1706.03760 has lost its last digit.
    if (number != std::rint(number) && std::ranges::find(kIdColumns, name) != kIdColumns.end()) {
      throw BadInput(place + ": put the id in quotes");
    }
    record[name] = value.has_number_value() ? std::format("{:.0f}", number) : value.string_value();
  }
  return PaperOf(record, place);
}

google::protobuf::Value ParseJson(std::string_view text, const std::string& place) {
  google::protobuf::Value value;
  if (!google::protobuf::json::JsonStringToMessage(text, &value).ok())
    throw BadInput(place + ": this is not valid JSON");
  return value;
}

}  // namespace

std::vector<v1::Paper> ParsePaperList(std::string_view text, const std::string& file) {
  const std::string_view start = absl::StripLeadingAsciiWhitespace(text);
  std::vector<v1::Paper> papers;
  if (start.starts_with('[')) {
    const google::protobuf::Value list = ParseJson(text, file);
    for (const google::protobuf::Value& item : list.list_value().values()) {
      papers.push_back(PaperOf(item, absl::StrCat(file, ", item ", papers.size() + 1)));
    }
  } else if (start.starts_with('{')) {
    for (int number = 0; const std::string_view line : absl::StrSplit(text, '\n')) {
      const std::string place = Place(file, ++number);
      if (!absl::StripAsciiWhitespace(line).empty())
        papers.push_back(PaperOf(ParseJson(line, place), place));
    }
  } else {
    papers = ParseCsv(text, file);
  }
  return papers;
}

}  // namespace census::client
