#include "server/store/rows.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/time_util.h>

#include "server/store/papers.h"

namespace census {
namespace {

using google::protobuf::util::TimeUtil;

}  // namespace

google::protobuf::Timestamp Now() {
  return TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(absl::Now()));
}

v1::Source SourceAt(const Rows& rows) {
  auto source = rows.Parse<v1::Source>(0);
  if (source.has_paper() && !rows.IsNull(1))
    Papers::AddTitle(rows.Parse<v1::Paper>(1), *source.mutable_paper());
  return source;
}

void SortSources(v1::Member& member) {
  std::ranges::sort(*member.mutable_sources(), {}, [](const v1::Source& source) {
    return std::tie(source.repository(), source.path(), source.ref(), source.symbol(),
                    source.submitter());
  });
}

absl::Status NoSuchMember(const std::string& id) {
  return absl::NotFoundError(absl::StrCat("there is no member '", id, "'"));
}

std::optional<wire::Result> FindMember(Transaction& sql, const std::string& id) {
  return sql.Find<wire::Result>("SELECT result FROM members WHERE id = ?", id);
}

wire::Result RequireMember(Transaction& sql, const std::string& id) {
  std::optional<wire::Result> result = FindMember(sql, id);
  if (!result) Abort(NoSuchMember(id));
  return *std::move(result);
}

wire::Result WithSources(Transaction& sql, wire::Result result) {
  for (Rows rows = sql.Query("SELECT source, papers.paper FROM sources "
                             "LEFT JOIN papers ON papers.key = sources.paper "
                             "WHERE member = ? AND present = 1",
                             result.member().id());
       rows.Next();) {
    *result.mutable_member()->add_sources() = SourceAt(rows);
  }
  SortSources(*result.mutable_member());
  return result;
}

std::vector<wire::Result> ReadCensus(Transaction& sql, const v1::CensusEntry& census) {
  std::vector<wire::Result> members;
  absl::flat_hash_map<std::string, size_t> places;
  for (Rows rows =
           sql.Query("SELECT result FROM members WHERE census = ? AND battery = ? AND present = 1",
                     census.name(), census.battery());
       rows.Next();) {
    members.push_back(rows.Parse<wire::Result>(0));
    places.emplace(members.back().member().id(), members.size() - 1);
  }
  for (Rows rows = sql.Query(
           "SELECT source, papers.paper, member FROM members JOIN sources ON member = id "
           "LEFT JOIN papers ON papers.key = sources.paper "
           "WHERE census = ? AND battery = ? AND members.present = 1 AND sources.present = 1",
           census.name(), census.battery());
       rows.Next();) {
    *members[places.at(rows.Text(2))].mutable_member()->add_sources() = SourceAt(rows);
  }
  for (wire::Result& result : members) SortSources(*result.mutable_member());
  return members;
}

std::vector<wire::Result> ReadMembers(Transaction& sql, Rows rows) {
  std::vector<wire::Result> members;
  while (rows.Next()) members.push_back(WithSources(sql, rows.Parse<wire::Result>(0)));
  return members;
}

v1::CensusEntry CensusEntryAt(const Rows& rows) {
  v1::CensusEntry entry;
  entry.set_name(rows.Text(0));
  entry.set_battery(rows.Text(1));
  *entry.mutable_update_time() = TimeUtil::MicrosecondsToTimestamp(rows.Integer(2));
  return entry;
}

std::string_view LowerName(const Transaction& sql) {
  // The column's own collation knows only ASCII's letters.
  return sql.Spell("lower(name)", R"(lower(name COLLATE "default"))");
}

v1::CensusEntry ResolveCensus(Transaction& sql, const std::string& name,
                              const std::string& battery) {
  std::vector<v1::CensusEntry> entries;
  std::set<std::string> spellings;
  for (Rows rows = sql.Query(
           absl::StrCat("SELECT name, battery, update_time FROM censuses WHERE ", LowerName(sql),
                        " = lower(?1) AND ?2 IN ('', battery) ORDER BY update_time DESC"),
           name, battery);
       rows.Next();) {
    const v1::CensusEntry& entry = entries.emplace_back(CensusEntryAt(rows));
    if (entry.name() == name) return entry;
    spellings.insert(entry.name());
  }
  if (spellings.size() == 1) return entries.front();
  std::string message = absl::StrCat("there is no census named '", name, "'");
  if (!battery.empty()) absl::StrAppend(&message, " under the battery ", battery);
  if (!spellings.empty()) absl::StrAppend(&message, ". Try ", absl::StrJoin(spellings, " or "));
  Abort(absl::NotFoundError(message));
}

}  // namespace census
