#include "server/store/member_code.h"

#include <algorithm>
#include <set>

#include "server/core/places.h"
#include "server/store/membership.h"

namespace census {
namespace {

constexpr int kCopyIdDigits = 12;
// Every submission of unchanged code adds a row, so a member may have any number.
constexpr int kCopiesAsked = 32;
constexpr int kSuccessors = 20;

// How many of the lines that the result names stand just there in this copy.
int Fit(const wire::Result& result, const wire::Implementation& code) {
  const std::set<Line> lines = LinesOf(code);
  const auto is_there = [&](const auto& located) {
    const v1::Location& location = located.location();
    return lines.contains({location.path(), location.line(), location.text()});
  };
  return static_cast<int>((is_there(result.member().failure()) ? 1 : 0) +
                          std::ranges::count_if(result.member().findings(), is_there) +
                          std::ranges::count_if(result.portrait().steps(), is_there));
}

}  // namespace

std::string CopyId(const v1::Member& member, const v1::Source& source) {
  return SourceKey(member.census(), member.battery(), source).substr(0, kCopyIdDigits);
}

std::optional<wire::Job> FindCopy(Transaction& sql, const wire::Result& result,
                                  const std::string& copy_id) {
  const std::string& id = result.member().id();
  std::optional<wire::Job> best = sql.Find<wire::Job>(
      "SELECT job FROM sources WHERE member = ?1 AND key >= ?2 AND key < ?2 || '~' AND ?2 != '' "
      "ORDER BY submission DESC LIMIT 1",
      id, copy_id);
  if (best) return best;
  // A current source comes before any former one.
  std::pair<int64_t, int> best_rank(-1, 0);
  for (Rows rows = sql.Query("SELECT job, present FROM sources WHERE member = ? "
                             "ORDER BY present DESC, submission DESC, key LIMIT ?",
                             id, kCopiesAsked);
       rows.Next();) {
    auto job = rows.Parse<wire::Job>(0);
    const std::pair rank(rows.Integer(1), Fit(result, job.implementation()));
    if (rank <= best_rank) continue;
    best_rank = rank;
    best = std::move(job);
  }
  return best;
}

std::vector<std::string> FindSuccessors(Transaction& sql, const std::string& member_id) {
  std::vector<std::string> ids;
  for (Rows rows =
           sql.Query("SELECT DISTINCT member FROM sources WHERE present = 1 "
                     "AND key IN (SELECT key FROM sources WHERE member = ?1 AND present = 0) "
                     "AND member != ?1 ORDER BY member LIMIT ?2",
                     member_id, kSuccessors);
       rows.Next();)
    ids.push_back(rows.Text(0));
  return ids;
}

}  // namespace census
