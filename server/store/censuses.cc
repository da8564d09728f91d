#include "server/store/censuses.h"

#include <algorithm>
#include <set>
#include <tuple>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/time_util.h>

#include "census/v1/service.pb.h"
#include "server/core/clusters.h"
#include "server/core/result.h"
#include "server/core/sha256.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

using google::protobuf::util::TimeUtil;

std::string SourceKey(const v1::Member& member, const v1::Source& source) {
  return HashOf({member.census(), member.battery(), source.submitter(), source.repository(),
                 source.ref(), source.path(), source.symbol()});
}

absl::Status NoSuchMember(const std::string& id) {
  return absl::NotFoundError(absl::StrCat("there is no member '", id, "'"));
}

std::optional<wire::Result> FindMember(Transaction& sql, const std::string& id) {
  Rows rows = sql.Query("SELECT result FROM members WHERE id = ?", id);
  if (!rows.Next()) return std::nullopt;
  return rows.Parse<wire::Result>(0);
}

wire::Result WithSources(Transaction& sql, wire::Result result) {
  auto& sources = *result.mutable_member()->mutable_sources();
  for (Rows rows = sql.Query("SELECT source FROM sources WHERE member = ? AND present = 1",
                             result.member().id());
       rows.Next();) {
    *sources.Add() = rows.Parse<v1::Source>(0);
  }
  std::ranges::sort(sources, {}, [](const v1::Source& source) {
    return std::tie(source.repository(), source.path(), source.ref());
  });
  return result;
}

std::vector<wire::Result> ReadMembers(Transaction& sql, Rows rows) {
  std::vector<wire::Result> members;
  while (rows.Next()) {
    // Lists need the probes' digests only.
    members.emplace_back(WithSources(sql, rows.Parse<wire::Result>(0))).clear_probes();
  }
  return members;
}

// Sets whether a member is present, and returns whether that is news.
bool RefreshPresence(Transaction& sql, const std::string& id) {
  const bool held = sql.Execute("SELECT 1 FROM sources WHERE member = ? AND present = 1", id);
  return sql.Execute("UPDATE members SET present = ?1 WHERE id = ?2 AND present != ?1 RETURNING 1",
                     held, id);
}

// From the columns name, battery, update_time.
v1::CensusEntry EntryAt(const Rows& rows) {
  v1::CensusEntry entry;
  entry.set_name(rows.Text(0));
  entry.set_battery(rows.Text(1));
  *entry.mutable_update_time() = TimeUtil::MicrosecondsToTimestamp(rows.Integer(2));
  return entry;
}

v1::CensusEntry Resolve(Transaction& sql, const std::string& name, const std::string& battery) {
  std::vector<v1::CensusEntry> entries;
  std::set<std::string> spellings;
  for (Rows rows = sql.Query("SELECT name, battery, update_time FROM censuses "
                             "WHERE lower(name) = lower(?1) AND ?2 IN ('', battery) "
                             "ORDER BY update_time DESC",
                             name, battery);
       rows.Next();) {
    const v1::CensusEntry& entry = entries.emplace_back(EntryAt(rows));
    if (entry.name() == name) return entry;
    spellings.insert(entry.name());
  }
  if (spellings.size() == 1) return entries.front();
  std::string message = absl::StrCat("there is no census named '", name, "'");
  if (!battery.empty()) absl::StrAppend(&message, " under the battery ", battery);
  if (!spellings.empty()) absl::StrAppend(&message, ". Try ", absl::StrJoin(spellings, " or "));
  Abort(absl::NotFoundError(message));
}

}  // namespace

void Censuses::Enter(Transaction& sql, int64_t submission, const wire::Job& job,
                     const wire::Result& result) {
  std::optional<wire::Result> known = FindMember(sql, result.member().id());
  // One submitter's tight time limit must not take a result away from the other sources.
  const bool keep_known = known && HitALimit(result) && !HitALimit(*known);
  const v1::Member& member = keep_known ? known->member() : result.member();
  if (!keep_known) {
    sql.Execute(
        "INSERT INTO members VALUES (?, ?, ?, ?, ?, 0, ?) "
        "ON CONFLICT (id) DO UPDATE SET cluster = excluded.cluster, family = excluded.family, "
        "result = excluded.result",
        member.id(), member.census(), member.battery(), member.cluster_id(), member.family(),
        result);
  }
  if (known && (known->member().cluster_id() != member.cluster_id() ||
                known->member().family() != member.family())) {
    const wire::Result moved = WithSources(sql, *known);
    for (const v1::Source& source : moved.member().sources()) {
      Announce(sql, v1::CHANGE_KIND_LEFT, moved.member(), source, false);
      Announce(sql, v1::CHANGE_KIND_JOINED, member, source, false);
    }
  }

  const std::string key = SourceKey(member, job.source());
  const bool newest =
      !sql.Execute("SELECT 1 FROM sources WHERE key = ? AND submission > ?", key, submission);
  const bool held_before = newest && Supersede(sql, key, submission, member.id());
  sql.Execute("INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", key,
              submission, member.id(), newest, job.source(), job);
  if (!newest) return;
  if (!held_before) {
    Announce(sql, v1::CHANGE_KIND_JOINED, member, job.source(), RefreshPresence(sql, member.id()));
  }
  sql.Execute(
      "INSERT INTO censuses VALUES (?, ?, ?) "
      "ON CONFLICT (name, battery) DO UPDATE SET update_time = excluded.update_time",
      member.census(), member.battery(), absl::ToUnixMicros(absl::Now()));
}

bool Censuses::Supersede(Transaction& sql, const std::string& source_key, int64_t submission,
                         const std::string& member_id) {
  std::vector<std::pair<std::string, v1::Source>> superseded;
  for (Rows rows = sql.Query("UPDATE sources SET present = 0 "
                             "WHERE key = ? AND submission < ? AND present = 1 "
                             "RETURNING member, source",
                             source_key, submission);
       rows.Next();) {
    superseded.emplace_back(rows.Text(0), rows.Parse<v1::Source>(1));
  }
  bool held_before = sql.Execute(
      "SELECT 1 FROM sources WHERE key = ? AND member = ? AND present = 1", source_key, member_id);
  for (const auto& [id, source] : superseded) {
    if (id == member_id) {
      held_before = true;
    } else if (const std::optional<wire::Result> left = FindMember(sql, id)) {
      Announce(sql, v1::CHANGE_KIND_LEFT, left->member(), source, RefreshPresence(sql, id));
    }
  }
  return held_before;
}

void Censuses::Announce(Transaction& sql, v1::ChangeKind kind, v1::Member member,
                        const v1::Source& source, bool membership_changed) {
  member.clear_sources();
  *member.add_sources() = source;
  v1::WatchCensusResponse event;
  v1::Change& change = *event.mutable_change();
  change.set_kind(kind);
  change.set_membership_changed(membership_changed);
  *change.mutable_time() = TimeUtil::MicrosecondsToTimestamp(absl::ToUnixMicros(absl::Now()));
  *change.mutable_member() = std::move(member);
  events_.Append(sql, Events::CensusTopic(change.member().census()), event);
}

absl::StatusOr<Censuses::Snapshot> Censuses::Get(const std::string& name,
                                                 const std::string& battery) {
  v1::CensusEntry entry;
  std::vector<wire::Result> members;
  int64_t cursor = 0;
  RETURN_IF_ERROR(database_.Read([&](Transaction& sql) {
    entry = Resolve(sql, name, battery);
    members = ReadMembers(
        sql,
        sql.Query("SELECT result FROM members WHERE census = ? AND battery = ? AND present = 1",
                  entry.name(), entry.battery()));
    cursor = sql.Integer("SELECT max(cursor) FROM events");
  }));
  return Snapshot{.census = AssembleCensus(entry, std::move(members)), .cursor = cursor};
}

absl::StatusOr<v1::Cluster> Censuses::GetCluster(const std::string& id) {
  return database_.Read([&](Transaction& sql) {
    const std::vector<wire::Result> members = ReadMembers(
        sql, sql.Query("SELECT result FROM members "
                       "WHERE cluster = ? AND cluster != '' AND present = 1 ORDER BY id",
                       id));
    if (members.empty()) Abort(absl::NotFoundError(absl::StrCat("there is no cluster '", id, "'")));
    return AssembleCluster(members);
  });
}

absl::StatusOr<wire::Result> Censuses::GetMember(const std::string& id) {
  return database_.Read([&](Transaction& sql) {
    std::optional<wire::Result> result = FindMember(sql, id);
    if (!result) Abort(NoSuchMember(id));
    return WithSources(sql, *std::move(result));
  });
}

absl::StatusOr<wire::Job> Censuses::GetJob(const std::string& member_id) {
  return database_.Read([&](Transaction& sql) {
    Rows rows =
        sql.Query("SELECT job FROM sources WHERE member = ? ORDER BY present DESC, submission DESC",
                  member_id);
    if (!rows.Next()) Abort(NoSuchMember(member_id));
    return rows.Parse<wire::Job>(0);
  });
}

absl::StatusOr<std::vector<v1::CensusEntry>> Censuses::List(const std::string& after_name,
                                                            const std::string& after_battery,
                                                            int limit) {
  return database_.Read([&](Transaction& sql) {
    std::vector<v1::CensusEntry> entries;
    for (Rows rows = sql.Query("SELECT name, battery, update_time FROM censuses "
                               "WHERE (name, battery) > (?, ?) ORDER BY name, battery LIMIT ?",
                               after_name, after_battery, limit);
         rows.Next();) {
      v1::CensusEntry& entry = entries.emplace_back(EntryAt(rows));
      Rows counts = sql.Query(
          "SELECT count(*), count(nullif(cluster, '')), count(DISTINCT nullif(cluster, '')), "
          "count(DISTINCT nullif(family, '')) "
          "FROM members WHERE census = ? AND battery = ? AND present = 1",
          entry.name(), entry.battery());
      counts.Next();
      entry.set_examined_count(static_cast<int>(counts.Integer(0)));
      entry.set_implementation_count(static_cast<int>(counts.Integer(1)));
      entry.set_output_count(static_cast<int>(counts.Integer(2)));
      entry.set_family_count(static_cast<int>(counts.Integer(3)));
    }
    return entries;
  });
}

absl::StatusOr<std::vector<v1::Member>> Censuses::ListMembers(const std::string& name,
                                                              const std::string& battery,
                                                              const std::string& after_id,
                                                              int limit) {
  return database_.Read([&](Transaction& sql) {
    const v1::CensusEntry entry = Resolve(sql, name, battery);
    std::vector<v1::Member> members;
    for (wire::Result& result :
         ReadMembers(sql, sql.Query("SELECT result FROM members WHERE census = ? AND battery = ? "
                                    "AND id > ? AND present = 1 ORDER BY id LIMIT ?",
                                    entry.name(), entry.battery(), after_id, limit))) {
      members.push_back(std::move(*result.mutable_member()));
    }
    return members;
  });
}

absl::StatusOr<Censuses::Totals> Censuses::Count() {
  return database_.Read([](Transaction& sql) {
    return Totals{
        .members = sql.Integer("SELECT count(*) FROM members WHERE present = 1"),
        .clusters = sql.Integer(
            "SELECT count(DISTINCT cluster) FROM members WHERE present = 1 AND cluster != ''"),
        .families = sql.Integer("SELECT count(*) FROM (SELECT DISTINCT census, family FROM members "
                                "WHERE present = 1 AND family != '')")};
  });
}

}  // namespace census
