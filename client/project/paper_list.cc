#include "client/project/paper_list.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/json/json.h>
#include <google/protobuf/struct.pb.h>

#include "client/errors.h"
#include "client/project/table_reader.h"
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

std::string CellOf(const Record& record, Columns columns) {
  for (const char* column : columns) {
    if (const auto found = record.find(column);
        found != record.end() && !OneLine(found->second).empty())
      return OneLine(found->second);
  }
  return "";
}

// A plain `id` is often the row's number, and then gives way to a column of real ids.
std::string IdOf(Record record) {
  const bool has_better = std::ranges::any_of(kIdColumns, [&](std::string_view column) {
    return column != "id" && column != "paper" && record.contains(std::string(column));
  });
  if (has_better && std::ranges::all_of(CellOf(record, {"id"}), absl::ascii_isdigit))
    record.erase("id");
  return CellOf(record, kIdColumns);
}

// A spreadsheet takes an arXiv id for a number, and drops its outer zeros or changes its point.
bool IsDamagedArxivId(const std::string& id) {
  static const RE2 kNumber(R"((\d{1,2})(0[1-9]|1[0-2])([.,])(\d{1,5}))");
  constexpr int kFirstYear = 7;
  constexpr int kFirstYearOfFiveDigits = 15;
  std::string year;
  std::string point;
  std::string serial;
  if (!RE2::FullMatch(id, kNumber, &year, nullptr, &point, &serial) || std::stoi(year) < kFirstYear)
    return false;
  return year.size() == 1 || point == "," ||
         serial.size() < (std::stoi(year) < kFirstYearOfFiveDigits ? 4U : 5U);
}

v1::Paper PaperOf(const Record& record, const std::string& place) {
  v1::Paper paper;
  paper.set_id(IdOf(record));
  paper.set_title(CellOf(record, kTitleColumns));
  paper.set_origin(CellOf(record, kOriginColumns));
  // It will be left out.
  if (paper.title().empty()) return paper;
  if (paper.id().empty()) throw BadInput(place + ": this paper has no id");
  if (IsDamagedArxivId(paper.id())) {
    throw BadInput(absl::StrCat(place, ": the id ", paper.id(),
                                " was saved as a number. Format that column as text, and enter "
                                "the ids again"));
  }
  return paper;
}

// Two stray quotes make one cell of all the rows between them.
void RefuseMergedRows(const Record& record, const TableReader& reader) {
  static const RE2 kStartOfRow(R"(\n[^\s,;]*\d[^\s,;]*[,;\t])");
  for (const char* column : kTitleColumns) {
    if (record.contains(column) && RE2::PartialMatch(record.at(column), kStartOfRow))
      throw BadInput(reader.place() +
                     ": a quote is never closed, so the title takes in the next row");
  }
}

std::vector<v1::Paper> ParseCsv(std::string_view text, const std::string& file) {
  TableReader reader(text, file, "title");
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
    cells.resize(std::max(cells.size(), header.size()));
    for (size_t i = 0; i < cells.size(); ++i) {
      if (i < header.size()) {
        record.emplace(header[i], cells[i]);
      } else if (!OneLine(cells[i]).empty()) {
        throw BadInput(reader.place() +
                       ": this row has more cells than the first. Put its title in quotes");
      }
    }
    RefuseMergedRows(record, reader);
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
