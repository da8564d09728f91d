#include "server/store/member_query.h"

#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/findings.h"
#include "server/core/papers.h"
#include "server/store/earlier.h"
#include "server/store/rows.h"

namespace census {
namespace {

constexpr size_t kCandidates = 5;

// The SQL that is put together here is made of constants. What users give is always bound.
class Conditions {
 public:
  // `clause` has one ? mark.
  void Add(std::string_view clause, std::string value) {
    absl::StrAppend(&text_, " AND ", clause);
    values_.push_back(std::move(value));
  }

  Rows Select(Transaction& sql, std::string_view column, std::string_view order, int limit) const {
    std::vector<Value> values(values_.begin(), values_.end());
    values.emplace_back(limit);
    return sql.QueryWith(absl::StrCat("SELECT ", column, " FROM members WHERE TRUE", text_,
                                      " ORDER BY ", order, " LIMIT ?"),
                         values);
  }

  void RequirePresence() { text_ += " AND present = 1"; }
  // The first test is the index's.
  void RequireFinding(v1::FindingKind kind) {
    absl::StrAppend(&text_, " AND findings != 0 AND (findings & ", BitOf(kind), ") != 0");
  }

 private:
  std::string text_;
  std::vector<std::string> values_;
};

// Narrows `conditions` to the one value in any of `columns` that starts with `given`.
void AddPrefix(Transaction& sql, std::string_view what,
               std::initializer_list<std::string_view> columns, const std::string& given,
               Conditions& conditions) {
  const std::string prefix = absl::AsciiStrToLower(given);
  std::map<std::string, std::string_view> found;
  for (const std::string_view column : columns) {
    // Hops from value to value, since one of them may have very many rows.
    for (std::string from = prefix; found.size() < kCandidates;) {
      Conditions range = conditions;
      range.Add(absl::StrCat(column, " >= ?"), from);
      range.Add(absl::StrCat(column, " < ?"), prefix + "~");
      Rows rows = range.Select(sql, column, column, 1);
      if (!rows.Next()) break;
      found.emplace(rows.Text(0), column);
      from = rows.Text(0) + " ";
    }
  }
  if (found.empty())
    Abort(absl::NotFoundError(absl::StrCat("no ", what, " starts with '", given, "'")));
  if (found.size() > 1) {
    const auto key = [](std::string* out, const auto& entry) { *out += entry.first; };
    Abort(absl::InvalidArgumentError(absl::StrCat("more than one ", what, " starts with '", given,
                                                  "': ", absl::StrJoin(found, ", ", key),
                                                  found.size() == kCandidates ? ", …" : "")));
  }
  conditions.Add(absl::StrCat(found.begin()->second, " = ?"), found.begin()->first);
}

}  // namespace

std::vector<v1::Member> FindMembers(Transaction& sql, const v1::ListMembersRequest& query,
                                    const std::string& after_id, int limit) {
  const bool is_narrow = !absl::StrCat(query.cluster(), query.family(), query.paper(),
                                       query.repository(), query.code_sha())
                              .empty();
  const bool has_finding = query.finding() != v1::FINDING_KIND_UNSPECIFIED;
  if (!is_narrow && !has_finding && query.census().empty()) {
    Abort(absl::InvalidArgumentError(
        "name a census, a cluster, a family, a paper, a repository, a finding or a code sha"));
  }
  Conditions conditions;
  if (!query.include_absent()) conditions.RequirePresence();
  if (!query.census().empty()) {
    const v1::CensusEntry entry = ResolveCensus(sql, query.census(), query.battery());
    // The concatenation keeps the planner off the census's index, where a narrower one will do.
    conditions.Add(is_narrow ? "census || '' = ?" : "census = ?", entry.name());
    conditions.Add("battery = ?", entry.battery());
  } else if (!query.battery().empty()) {
    conditions.Add("battery = ?", query.battery());
  }
  if (has_finding) conditions.RequireFinding(query.finding());
  if (!query.code_sha().empty()) conditions.Add("code_sha = ?", query.code_sha());
  if (!query.paper().empty()) {
    conditions.Add("id IN (SELECT member FROM sources WHERE paper = ? AND present = 1)",
                   PaperKey(query.paper()));
  }
  if (!query.repository().empty()) {
    conditions.Add("id IN (SELECT member FROM sources WHERE repository = ? AND present = 1)",
                   query.repository());
  }
  if (!query.cluster().empty())
    AddPrefix(sql, "cluster", {"digest", "cluster"}, query.cluster(), conditions);
  if (!query.family().empty()) AddPrefix(sql, "family", {"family"}, query.family(), conditions);
  const bool is_of_now =
      query.battery().empty() && query.census().empty() && !query.include_absent();
  std::vector<v1::Member> members;
  for (std::string after = after_id; std::ssize(members) < limit;) {
    Conditions next = conditions;
    next.Add("id > ?", after);
    const int wanted = limit - static_cast<int>(members.size());
    std::vector<wire::Result> results = ReadMembers(sql, next.Select(sql, "result", "id", wanted));
    for (wire::Result& result : results) {
      after = result.member().id();
      if (!is_of_now || !IsOutdated(sql, result.member()))
        members.push_back(std::move(*result.mutable_member()));
    }
    if (std::ssize(results) < wanted) break;
  }
  return members;
}

}  // namespace census
