#include "server/store/source_query.h"

#include <algorithm>
#include <ranges>
#include <tuple>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "proto/support/phrases.h"
#include "server/core/battery.h"
#include "server/core/papers.h"
#include "server/store/earlier.h"
#include "server/store/rows.h"

namespace census {
namespace {

struct Row {
  v1::Source source;
  std::string member_id;
};

// The longest part of a place that a single field of its source must hold.
std::string_view LongestPart(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text.substr(0, text.rfind(':')), '/');
  return std::ranges::max(parts, {}, &std::string_view::size);
}

Rows Candidates(Transaction& sql, const SourceQuery& query) {
  const auto select = [](std::string_view condition) {
    return absl::StrCat(
        "SELECT source, member, submission, census, battery FROM sources "
        "JOIN members ON id = member WHERE sources.present = 1 AND ",
        condition);
  };
  if (query.by == SourceQuery::By::kRepository)
    return sql.Query(select("repository = ?"), query.value);
  if (query.by == SourceQuery::By::kPaper)
    return sql.Query(select("paper = ? AND paper != ''"), PaperKey(query.value));
  // Paths and symbols have no column, so this sifts by the bytes of the whole message.
  return sql.Query(
      select(sql.Spell("instr(lower(CAST(source AS TEXT)), lower(CAST(? AS TEXT))) > 0",
                       "strpos(lower(encode(source, 'escape')), lower(encode(?, 'escape'))) > 0")),
      Blob{std::string(LongestPart(query.value))});
}

bool Meets(const v1::Source& source, const SourceQuery& query) {
  return query.by != SourceQuery::By::kText ||
         absl::StrContainsIgnoreCase(PlaceOf(source), query.value) ||
         absl::StrContainsIgnoreCase(source.symbol(), query.value);
}

auto OrderOf(const Row& row) {
  const v1::Source& source = row.source;
  return std::tuple<std::string_view, std::string_view, int, std::string_view, std::string_view,
                    std::string_view, std::string_view>(
      source.repository(), source.path(), source.line(), source.ref(), source.submitter(),
      source.symbol(), row.member_id);
}

}  // namespace

FoundSources FindSources(Transaction& sql, const SourceQuery& query) {
  std::vector<Row> all;
  for (Rows rows = Candidates(sql, query); rows.Next();) {
    auto source = rows.Parse<v1::Source>(0);
    if (Meets(source, query) && (rows.Text(4) == battery::Id() ||
                                 !HasLaterSubmission(sql, rows.Text(3), source, rows.Integer(2))))
      all.push_back({.source = std::move(source), .member_id = rows.Text(1)});
  }
  std::ranges::sort(all, {}, OrderOf);
  FoundSources found{.total = static_cast<int>(all.size())};
  for (Row& row : all | std::views::drop(query.offset) | std::views::take(query.limit)) {
    v1::Member& member = found.members.emplace_back(RequireMember(sql, row.member_id).member());
    *member.add_sources() = std::move(row.source);
  }
  return found;
}

}  // namespace census
