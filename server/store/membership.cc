#include "server/store/membership.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "census/v1/service.pb.h"
#include "server/core/papers.h"
#include "server/core/result.h"
#include "server/core/sha256.h"
#include "server/store/rows.h"

namespace census {
namespace {

std::string SourceKey(const v1::Member& member, const v1::Source& source) {
  return HashOf({member.census(), member.battery(), source.submitter(), source.repository(),
                 source.ref(), source.path(), source.symbol()});
}

// Sets whether a member is present, and returns whether that is news.
bool RefreshPresence(Transaction& sql, const v1::Member& member) {
  const bool held =
      !member.withdrawn() &&
      sql.Execute("SELECT 1 FROM sources WHERE member = ? AND present = 1", member.id());
  return sql.Execute("UPDATE members SET present = ?1 WHERE id = ?2 AND present != ?1 RETURNING 1",
                     held, member.id());
}

void Save(Transaction& sql, const wire::Result& result) {
  const v1::Member& member = result.member();
  sql.Execute(
      "INSERT INTO members VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9) "
      "ON CONFLICT (id) DO UPDATE SET cluster = ?5, digest = ?6, family = ?7, withdrawn = ?8, "
      "result = ?9",
      member.id(), member.census(), member.battery(), member.code_sha(), member.cluster_id(),
      member.cluster_id().empty() ? "" : member.output().digest(), member.family(),
      member.withdrawn(), result);
}

void Touch(Transaction& sql, const v1::Member& member) {
  sql.Execute(
      "INSERT INTO censuses VALUES (?, ?, ?) "
      "ON CONFLICT (name, battery) DO UPDATE SET update_time = excluded.update_time",
      member.census(), member.battery(), absl::ToUnixMicros(absl::Now()));
}

// Returns whether the change is for this source.
bool Apply(const v1::PaperChange& change, v1::Source& source) {
  if (!change.repository().empty() && change.repository() != source.repository()) return false;
  source.clear_paper();
  if (!change.paper().id().empty()) *source.mutable_paper() = change.paper();
  return true;
}

v1::Source Corrected(Transaction& sql, const std::string& member_id, v1::Source source) {
  for (Rows rows =
           sql.Query("SELECT change FROM paper_changes WHERE member = ? ORDER BY id", member_id);
       rows.Next();) {
    Apply(rows.Parse<v1::PaperChange>(0), source);
  }
  return source;
}

}  // namespace

void Membership::Enter(Transaction& sql, int64_t submission, const wire::Job& job,
                       wire::Result result) {
  const std::optional<wire::Result> known = FindMember(sql, result.member().id());
  // One submitter's tight time limit must not take a result away from the other sources.
  if (known && HitALimit(result) && !HitALimit(*known)) result = *known;
  result.mutable_member()->set_withdrawn(known && known->member().withdrawn());
  const v1::Member& member = result.member();
  const bool is_same_run = known && known->probe_values_id() != 0 &&
                           known->probe_values_id() == result.probe_values_id();
  if (!is_same_run) Save(sql, result);
  if (known && (known->member().cluster_id() != member.cluster_id() ||
                known->member().family() != member.family())) {
    const wire::Result moved = WithSources(sql, *known);
    for (const v1::Source& source : moved.member().sources()) {
      Announce(sql, v1::CHANGE_KIND_LEFT, moved.member(), source, false);
      Announce(sql, v1::CHANGE_KIND_JOINED, member, source, false);
    }
  }

  const v1::Source source = Corrected(sql, member.id(), job.source());
  const std::string key = SourceKey(member, source);
  const bool newest =
      !sql.Execute("SELECT 1 FROM sources WHERE key = ? AND submission > ?", key, submission);
  const bool held_before = newest && Supersede(sql, key, submission, member.id());
  sql.Execute("INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", key,
              submission, member.id(), newest, source.repository(), PaperKey(source.paper().id()),
              source, job);
  if (newest || (known && !is_same_run)) Touch(sql, member);
  if (!newest) return;
  if (!held_before)
    Announce(sql, v1::CHANGE_KIND_JOINED, member, source, RefreshPresence(sql, member));
}

void Membership::Withdraw(Transaction& sql, const std::string& member_id) {
  wire::Result result = RequireMember(sql, member_id);
  const v1::Member leaving = WithSources(sql, result).member();
  for (int left = leaving.sources_size(); const v1::Source& source : leaving.sources()) {
    Announce(sql, v1::CHANGE_KIND_LEFT, leaving, source, --left == 0);
  }
  result.mutable_member()->set_withdrawn(true);
  Save(sql, result);
  RefreshPresence(sql, result.member());
  Touch(sql, result.member());
}

void Membership::ChangePaper(Transaction& sql, const std::string& member_id,
                             const v1::PaperChange& change) {
  const v1::Member member = RequireMember(sql, member_id).member();
  std::vector<std::pair<int64_t, v1::Source>> changed;
  for (Rows rows = sql.Query("SELECT rowid, source FROM sources WHERE member = ? AND present = 1",
                             member_id);
       rows.Next();) {
    auto source = rows.Parse<v1::Source>(1);
    if (Apply(change, source)) changed.emplace_back(rows.Integer(0), std::move(source));
  }
  if (changed.empty()) {
    Abort(absl::FailedPreconditionError(absl::StrCat(
        "the member ", member_id, " has no current source",
        change.repository().empty() ? "" : " in the repository ", change.repository())));
  }
  for (const auto& [row, source] : changed) {
    sql.Execute("UPDATE sources SET paper = ?, source = ? WHERE rowid = ?",
                PaperKey(source.paper().id()), source, row);
  }
  sql.Execute("INSERT INTO paper_changes (member, change) VALUES (?, ?)", member_id, change);
  Touch(sql, member);
}

bool Membership::Supersede(Transaction& sql, const std::string& source_key, int64_t submission,
                           const std::string& member_id) {
  std::vector<std::pair<std::string, v1::Source>> superseded;
  for (Rows rows = sql.Query("UPDATE sources INDEXED BY sources_by_key SET present = 0 "
                             "WHERE key = ? AND submission < ? AND present = 1 "
                             "RETURNING member, source",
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
    }
  }
  return held_before;
}

void Membership::Announce(Transaction& sql, v1::ChangeKind kind, v1::Member member,
                          const v1::Source& source, bool membership_changed) {
  // Watchers have seen it leave already.
  if (member.withdrawn()) return;
  member.clear_sources();
  *member.add_sources() = source;
  v1::WatchCensusResponse event;
  v1::Change& change = *event.mutable_change();
  change.set_kind(kind);
  change.set_membership_changed(membership_changed);
  *change.mutable_time() = Now();
  *change.mutable_member() = std::move(member);
  events_.Append(sql, Events::CensusTopic(change.member().census()), event);
}

}  // namespace census
