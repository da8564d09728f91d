#include "server/store/membership.h"

#include <map>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "census/v1/service.pb.h"
#include "proto/support/sha256.h"
#include "server/core/battery.h"
#include "server/core/findings.h"
#include "server/core/papers.h"
#include "server/core/places.h"
#include "server/store/events.h"
#include "server/store/holders.h"
#include "server/store/kin.h"
#include "server/store/paper_changes.h"
#include "server/store/reconcile.h"
#include "server/store/rows.h"

namespace census {
namespace {

// Sets whether a member is present, and returns whether that is news.
bool RefreshPresence(Transaction& sql, const v1::Member& member) {
  const bool held =
      !member.withdrawn() &&
      sql.Execute("SELECT 1 FROM sources WHERE member = ? AND present = 1 LIMIT 1", member.id());
  return sql.Execute("UPDATE members SET present = ?1 WHERE id = ?2 AND present != ?1 RETURNING 1",
                     held, member.id());
}

void SaveResult(Transaction& sql, const wire::Result& result) {
  const v1::Member& member = result.member();
  sql.Execute(
      "INSERT INTO members VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9, ?10) "
      "ON CONFLICT (id) DO UPDATE SET cluster = ?5, digest = ?6, family = ?7, withdrawn = ?8, "
      "result = ?9, findings = ?10",
      member.id(), member.census(), member.battery(), member.code_sha(), member.cluster_id(),
      member.cluster_id().empty() ? "" : member.output().digest(), member.family(),
      member.withdrawn(), result, FindingBits(member));
}

void Touch(Transaction& sql, const v1::Member& member) {
  // Readers get the battery that was updated last, which tidying an old one must not change.
  sql.Execute(
      "INSERT INTO censuses VALUES (?1, ?2, ?3) "
      "ON CONFLICT (name, battery) DO UPDATE "
      "SET update_time = CASE WHEN ?2 = ?4 THEN ?3 ELSE censuses.update_time + 1 END",
      member.census(), member.battery(), absl::ToUnixMicros(absl::Now()), battery::Id());
}

// A member that a correction names keeps what identifies it, since no correction is ever erased.
void EraseIfUnused(Transaction& sql, const v1::Member& member) {
  if (sql.Execute("SELECT 1 FROM sources WHERE member = ? LIMIT 1", member.id())) return;
  if (!sql.Execute("SELECT 1 FROM corrections WHERE member = ? LIMIT 1", member.id())) {
    sql.Execute("DELETE FROM members WHERE id = ?", member.id());
    return;
  }
  wire::Result erased;
  v1::Member& left = *erased.mutable_member();
  left.set_id(member.id());
  left.set_census(member.census());
  left.set_battery(member.battery());
  left.set_code_sha(member.code_sha());
  left.set_withdrawn(member.withdrawn());
  *left.mutable_profile() = member.profile();
  *left.mutable_arguments() = member.arguments();
  SaveResult(sql, erased);
}

void EraseIfEmpty(Transaction& sql, const std::string& census, const std::string& battery) {
  sql.Execute(
      "DELETE FROM censuses WHERE name = ?1 AND battery = ?2 "
      // The first of these has an index, and mostly settles it.
      "AND NOT EXISTS (SELECT 1 FROM members WHERE census = ?1 AND battery = ?2 AND present = 1) "
      "AND NOT EXISTS (SELECT 1 FROM members WHERE census = ?1 AND battery = ?2)",
      census, battery);
}

void Announce(Transaction& sql, v1::ChangeKind kind, v1::Member member, const v1::Source& source,
              bool membership_changed) {
  // Watchers have seen it leave already.
  if (member.withdrawn()) return;
  const std::string key = SourceKey(member.census(), member.battery(), source);
  member = AsHeldBy(sql, key, std::move(member));
  member.clear_sources();
  *member.add_sources() = source;
  v1::WatchCensusResponse event;
  v1::Change& change = *event.mutable_change();
  change.set_kind(kind);
  change.set_membership_changed(membership_changed);
  *change.mutable_time() = Now();
  *change.mutable_member() = std::move(member);
  Events::Append(sql, Events::CensusTopic(change.member().census()), event);
}

void Reinstate(Transaction& sql, const std::string& source_key) {
  std::vector<std::pair<std::string, v1::Source>> newest;
  for (Rows rows =
           sql.Query("SELECT member, source, submission FROM sources WHERE key = ?1 "
                     "AND present = 0 "
                     "AND submission = (SELECT max(submission) FROM sources WHERE key = ?1)",
                     source_key);
       rows.Next();) {
    if (auto source = rows.Parse<v1::Source>(1); !IsRetired(sql, rows.Integer(2), source))
      newest.emplace_back(rows.Text(0), std::move(source));
  }
  for (auto& [id, source] : newest) {
    const v1::Member member = RequireMember(sql, id).member();
    source = WithCorrectedPaper(sql, member, CorrectedKin(sql, member, source), source);
    sql.Execute(
        "UPDATE sources SET present = 1, paper = ?3, source = ?4 WHERE key = ?1 AND member = ?2 "
        "AND submission = (SELECT max(submission) FROM sources WHERE key = ?1)",
        source_key, id, PaperKey(source.paper().id()), source);
    Announce(sql, v1::CHANGE_KIND_JOINED, member, source, RefreshPresence(sql, member));
    KeepPlacesWithAHolder(sql, id);
    Touch(sql, member);
  }
}

void Leave(Transaction& sql, const std::string& member_id, const v1::Source& source) {
  const v1::Member member = RequireMember(sql, member_id).member();
  Announce(sql, v1::CHANGE_KIND_LEFT, member, source, RefreshPresence(sql, member));
  Touch(sql, member);
}

void Withdraw(Transaction& sql, wire::Result result) {
  const v1::Member leaving = WithSources(sql, result).member();
  for (int left = leaving.sources_size(); const v1::Source& source : leaving.sources()) {
    Announce(sql, v1::CHANGE_KIND_LEFT, leaving, source, --left == 0);
  }
  result.mutable_member()->set_withdrawn(true);
  SaveResult(sql, result);
  RefreshPresence(sql, result.member());
  Touch(sql, result.member());
}

// Returns whether the source holds this very member already.
bool Supersede(Transaction& sql, const std::string& source_key, int64_t submission,
               const std::string& member_id) {
  std::vector<std::pair<std::string, v1::Source>> superseded;
  for (Rows rows = sql.Query(
           absl::StrCat("UPDATE sources ", sql.Spell("INDEXED BY sources_by_key", ""),
                        " SET present = 0 WHERE key = ? AND submission < ? AND present = 1 "
                        "RETURNING member, source"),
           source_key, submission);
       rows.Next();) {
    superseded.emplace_back(rows.Text(0), rows.Parse<v1::Source>(1));
  }
  bool held_before =
      sql.Execute("SELECT 1 FROM sources WHERE key = ? AND submission = ? AND member = ?",
                  source_key, submission, member_id);
  for (const auto& [id, source] : superseded) {
    if (id == member_id) {
      held_before = true;
    } else {
      const v1::Member left = RequireMember(sql, id).member();
      Announce(sql, v1::CHANGE_KIND_LEFT, left, source, RefreshPresence(sql, left));
      KeepPlacesWithAHolder(sql, id);
    }
  }
  return held_before;
}

}  // namespace

std::string SourceKey(const std::string& census, const std::string& battery,
                      const v1::Source& source) {
  return HashOf({census, battery, source.submitter(), source.repository(), source.ref(),
                 source.path(), source.symbol()});
}

std::string EnterMember(Transaction& sql, int64_t submission, const wire::Job& job,
                        wire::Result result) {
  const std::optional<wire::Result> known = Reconcile(sql, job.source().submitter(), result);
  const v1::Member& member = result.member();
  const std::vector<v1::Member> kin = CorrectedKin(sql, member, job.source());
  if (!known && std::ranges::any_of(kin, &v1::Member::withdrawn))
    result.mutable_member()->set_withdrawn(true);
  const bool is_same_run = known && IsSameRun(*known, result);
  if (!is_same_run) SaveResult(sql, result);
  if (known && (known->member().cluster_id() != member.cluster_id() ||
                known->member().family() != member.family())) {
    const wire::Result moved = WithSources(sql, *known);
    for (const v1::Source& source : moved.member().sources()) {
      Announce(sql, v1::CHANGE_KIND_LEFT, moved.member(), source, false);
      Announce(sql, v1::CHANGE_KIND_JOINED, member, source, false);
    }
  }

  const v1::Source source = WithCorrectedPaper(sql, member, kin, job.source());
  const std::string key = SourceKey(member.census(), member.battery(), source);
  const bool newest = !sql.Execute("SELECT 1 FROM sources WHERE key = ? AND submission > ? LIMIT 1",
                                   key, submission);
  const bool present = newest && !IsRetired(sql, submission, source);
  const bool held_before = present && Supersede(sql, key, submission, member.id());
  sql.Execute("INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", key,
              submission, member.id(), present, source.repository(), PaperKey(source.paper().id()),
              source, job, source.ref());
  if (newest || (known && !is_same_run)) Touch(sql, member);
  if (present && !held_before)
    Announce(sql, v1::CHANGE_KIND_JOINED, member, source, RefreshPresence(sql, member));
  if (known && (HasPlaces(member) || HasSteps(result))) KeepPlacesWithAHolder(sql, member.id());
  return member.id();
}

void RetireEntry(Transaction& sql, const Entry& entry) {
  sql.Execute("UPDATE sources SET present = 0 WHERE key = ? AND submission = ? AND member = ?",
              entry.key, entry.submission, entry.member_id);
  Leave(sql, entry.member_id, entry.source);
  KeepPlacesWithAHolder(sql, entry.member_id);
}

void RemoveEntries(Transaction& sql, int64_t submission) {
  // By key and member.
  std::vector<std::pair<std::string, std::string>> entries;
  for (Rows rows = sql.Query("SELECT key, member FROM sources WHERE submission = ?", submission);
       rows.Next();)
    entries.emplace_back(rows.Text(0), rows.Text(1));
  std::set<std::string> keys;
  // By member, the sources that it loses.
  std::map<std::string, std::vector<wire::Implementation>> members;
  // One by one, so that a member leaves with its last source.
  for (const auto& [key, member_id] : entries) {
    Rows row = sql.Query(
        "DELETE FROM sources WHERE key = ? AND submission = ? AND member = ? "
        "RETURNING present, source, job",
        key, submission, member_id);
    row.Next();
    members[member_id].push_back(row.Parse<wire::Job>(2).implementation());
    if (row.Integer(0) == 0) continue;
    keys.insert(key);
    Leave(sql, member_id, row.Parse<v1::Source>(1));
  }
  for (const auto& [id, erased] : members) {
    // Cached results have places too.
    if (const wire::Result result = RequireMember(sql, id);
        HasPlaces(result.member()) || HasSteps(result))
      sql.Execute("DELETE FROM cache WHERE code_sha = ?", result.member().code_sha());
    KeepPlacesWithAHolder(sql, id, erased);
  }
  for (const Entry& entry : EraseSurveys(sql, submission)) keys.insert(entry.key);
  for (const std::string& key : keys) Reinstate(sql, key);
  // Each with its battery.
  std::set<std::pair<std::string, std::string>> censuses;
  for (const auto& [id, _] : members) {
    const v1::Member member = RequireMember(sql, id).member();
    censuses.emplace(member.census(), member.battery());
    EraseIfUnused(sql, member);
  }
  for (const auto& [census, battery] : censuses) EraseIfEmpty(sql, census, battery);
}

void WithdrawMember(Transaction& sql, const std::string& member_id) {
  const wire::Result named = RequireMember(sql, member_id);
  std::vector<wire::Result> leaving = PresentKin(sql, named.member());
  if (leaving.empty() && !named.member().withdrawn()) {
    Abort(absl::FailedPreconditionError(absl::StrCat(
        "the member ", member_id,
        " has been superseded or retired, so withdrawing it would change nothing. Report the "
        "member that the census has now")));
  }
  std::erase_if(leaving, [&](const wire::Result& kin) { return kin.member().id() == member_id; });
  Withdraw(sql, named);
  for (wire::Result& kin : leaving) Withdraw(sql, std::move(kin));
}

void ChangePaper(Transaction& sql, const std::string& member_id, const v1::PaperChange& change) {
  const v1::Member member = RequireMember(sql, member_id).member();
  // Each with its key.
  std::vector<std::pair<std::string, v1::Source>> changed;
  for (Rows rows =
           sql.Query("SELECT key, source FROM sources WHERE member = ? AND present = 1", member_id);
       rows.Next();) {
    auto source = rows.Parse<v1::Source>(1);
    if (ApplyPaperChange(change, source)) changed.emplace_back(rows.Text(0), std::move(source));
  }
  if (changed.empty()) {
    Abort(absl::FailedPreconditionError(absl::StrCat(
        "the member ", member_id, " has no current source",
        change.repository().empty() ? "" : " in the repository ", change.repository())));
  }
  for (const auto& [key, source] : changed) {
    sql.Execute(
        "UPDATE sources SET paper = ?, source = ? WHERE key = ? AND member = ? AND present = 1",
        PaperKey(source.paper().id()), source, key, member_id);
  }
  sql.Execute("INSERT INTO paper_changes (member, change) VALUES (?, ?)", member_id, change);
  Touch(sql, member);
}

}  // namespace census
