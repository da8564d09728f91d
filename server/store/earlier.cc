#include "server/store/earlier.h"

#include <algorithm>
#include <map>

#include "server/core/battery.h"
#include "server/store/membership.h"
#include "server/store/rows.h"

namespace census {

bool HasLaterSubmission(Transaction& sql, const std::string& census, const v1::Source& source,
                        int64_t submission) {
  std::vector<std::string> batteries;
  for (Rows rows = sql.Query("SELECT battery FROM censuses WHERE name = ?", census); rows.Next();)
    batteries.push_back(rows.Text(0));
  return std::ranges::any_of(batteries, [&](const std::string& battery) {
    return sql.Execute("SELECT 1 FROM sources WHERE key = ? AND submission > ? LIMIT 1",
                       SourceKey(census, battery, source), submission);
  });
}

bool IsOutdated(Transaction& sql, const v1::Member& member) {
  if (member.battery() == battery::Id()) return false;
  for (Rows rows = sql.Query(
           "SELECT source, submission FROM sources WHERE member = ? AND present = 1", member.id());
       rows.Next();) {
    if (!HasLaterSubmission(sql, member.census(), rows.Parse<v1::Source>(0), rows.Integer(1)))
      return false;
  }
  return true;
}

std::vector<wire::Result> StandIns(Transaction& sql, const std::string& census) {
  std::map<std::string, std::vector<v1::Source>> sources;
  for (const std::string_view battery : battery::kEarlier) {
    for (Rows rows = sql.Query(
             "SELECT source, papers.paper, member, submission FROM members "
             "JOIN sources ON member = id LEFT JOIN papers ON papers.key = sources.paper "
             "WHERE census = ? AND battery = ? AND members.present = 1 AND sources.present = 1",
             census, std::string(battery));
         rows.Next();) {
      if (v1::Source source = SourceAt(rows);
          !HasLaterSubmission(sql, census, source, rows.Integer(3)))
        sources[rows.Text(2)].push_back(std::move(source));
    }
  }
  std::vector<wire::Result> members;
  for (const auto& [id, own] : sources) {
    v1::Member& member = *members.emplace_back(RequireMember(sql, id)).mutable_member();
    member.mutable_sources()->Add(own.begin(), own.end());
    SortSources(member);
  }
  return members;
}

}  // namespace census
