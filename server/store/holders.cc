#include "server/store/holders.h"

#include "server/core/places.h"
#include "server/store/rows.h"

namespace census {
namespace {

// Every submission of unchanged code adds a row, so a member may have any number.
constexpr int kOthersAsked = 32;

std::vector<wire::Implementation> NewestSources(Transaction& sql, const std::string& member_id) {
  std::vector<wire::Implementation> sources;
  for (Rows rows = sql.Query("SELECT job FROM sources WHERE member = ? "
                             "ORDER BY present DESC, submission DESC, key LIMIT ?",
                             member_id, kOthersAsked);
       rows.Next();)
    sources.push_back(rows.Parse<wire::Job>(0).implementation());
  return sources;
}

bool AreIn(const wire::Result& result, const wire::Implementation& source) {
  return PlacesAreIn(result.member(), source) && StepsAreIn(result, source);
}

bool ArePlacesWithACurrentSource(Transaction& sql, const wire::Result& result) {
  const v1::Member& member = result.member();
  for (Rows rows =
           sql.Query("SELECT job FROM sources WHERE member = ? AND present = 1", member.id());
       rows.Next();) {
    if (AreIn(result, rows.Parse<wire::Job>(0).implementation())) return true;
  }
  return false;
}

}  // namespace

void KeepPlacesWithAHolder(Transaction& sql, const std::string& member_id,
                           std::span<const wire::Implementation> erased) {
  wire::Result result = RequireMember(sql, member_id);
  v1::Member& member = *result.mutable_member();
  if ((!HasPlaces(member) && !HasSteps(result)) || ArePlacesWithACurrentSource(sql, result)) return;
  std::vector<wire::Implementation> sources = NewestSources(sql, member_id);
  if (sources.empty() || AreIn(result, sources.front())) return;
  sources.insert(sources.end(), erased.begin(), erased.end());
  if (HasPlaces(member)) MovePlaces(sources.front(), sources, member);
  DescribeAs(sources.front(), result);
  sql.Execute("UPDATE members SET result = ? WHERE id = ?", result, member_id);
}

v1::Member AsHeldBy(Transaction& sql, const std::string& source_key, v1::Member member) {
  if (!HasPlaces(member)) return member;
  const auto job = sql.Find<wire::Job>(
      "SELECT job FROM sources WHERE key = ? AND member = ? ORDER BY submission DESC LIMIT 1",
      source_key, member.id());
  if (job && !PlacesAreIn(member, job->implementation()))
    MovePlaces(job->implementation(), NewestSources(sql, member.id()), member);
  return member;
}

}  // namespace census
