#include "server/store/censuses.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/core/battery.h"
#include "server/core/clusters.h"
#include "server/core/status_macros.h"
#include "server/store/earlier.h"
#include "server/store/events.h"
#include "server/store/member_code.h"
#include "server/store/member_query.h"
#include "server/store/rows.h"

namespace census {

absl::StatusOr<Censuses::Snapshot> Censuses::Get(const std::string& name,
                                                 const std::string& battery) {
  // One at a time, which also bounds the memory that assembling takes.
  const absl::MutexLock lock(mutex_);
  v1::CensusEntry entry;
  std::string version;
  std::vector<wire::Result> members;
  int64_t cursor = 0;
  RETURN_IF_ERROR(database_.Read([&, &last_version = last_version_](Transaction& sql) {
    entry = ResolveCensus(sql, name, battery);
    version =
        absl::StrCat(sql.Integer("SELECT max(number) FROM papers"), " ", entry.SerializeAsString());
    // The stand-ins change with their own battery's time.
    absl::StrAppend(
        &version, battery.empty(), " ",
        sql.Integer("SELECT CAST(sum(update_time % 1000000007) AS BIGINT) FROM censuses "
                    "WHERE name = ?",
                    entry.name()));
    cursor = Events::LastCursor(sql, Events::CensusTopic(entry.name()));
    if (version == last_version) return;
    members = ReadCensus(sql, entry);
    if (battery.empty() && entry.battery() == battery::Id())
      std::ranges::move(StandIns(sql, entry.name()), std::back_inserter(members));
  }));
  if (version != last_version_) {
    last_ = std::make_shared<v1::Census>(AssembleCensus(entry, std::move(members)));
    last_version_ = version;
  }
  return Snapshot{.census = last_, .cursor = cursor};
}

absl::StatusOr<v1::Cluster> Censuses::GetCluster(const std::string& id) {
  return database_.Read([&](Transaction& sql) {
    std::vector<wire::Result> members = ReadMembers(
        sql, sql.Query("SELECT result FROM members "
                       "WHERE cluster = ? AND cluster != '' AND present = 1 ORDER BY id",
                       id));
    if (members.empty()) Abort(absl::NotFoundError(absl::StrCat("there is no cluster '", id, "'")));
    return AssembleCluster(std::move(members));
  });
}

absl::StatusOr<wire::Result> Censuses::GetMember(const std::string& id) {
  return database_.Read([&](Transaction& sql) { return WithSources(sql, RequireMember(sql, id)); });
}

absl::StatusOr<wire::Job> Censuses::GetJob(const std::string& member_id) {
  return database_.Read([&](Transaction& sql) {
    std::optional<wire::Job> job = FindCopy(sql, RequireMember(sql, member_id), /*copy_id=*/"");
    if (!job)
      Abort(
          absl::NotFoundError(absl::StrCat("no code is stored for the member '", member_id, "'")));
    return *std::move(job);
  });
}

absl::StatusOr<v1::GetMemberResponse> Censuses::Describe(const std::string& member_id,
                                                         const std::string& copy_id) {
  return database_.Read([&](Transaction& sql) {
    const wire::Result result = WithSources(sql, RequireMember(sql, member_id));
    v1::GetMemberResponse described;
    *described.mutable_member() = result.member();
    for (const std::string& id : FindSuccessors(sql, member_id)) described.add_successor_ids(id);
    if (const std::optional<wire::Job> job = FindCopy(sql, result, copy_id)) {
      described.set_definition(job->implementation().definition());
      described.set_definition_line(job->implementation().line());
      *described.mutable_helpers() = job->implementation().helpers();
      *described.mutable_definition_source() = job->source();
      // The job has it as it was submitted, before any correction.
      described.mutable_definition_source()->clear_paper();
    }
    return described;
  });
}

absl::StatusOr<std::vector<std::string>> Censuses::ListSuccessors(const std::string& member_id) {
  return database_.Read([&](Transaction& sql) { return FindSuccessors(sql, member_id); });
}

absl::StatusOr<Censuses::Progress> Censuses::GetProgress(const std::string& name) {
  return database_.Read([&](Transaction& sql) {
    Progress progress{
        .update_time =
            name.empty()
                ? sql.Integer("SELECT max(update_time) FROM censuses")
                : sql.Integer("SELECT max(update_time) FROM censuses WHERE name = ?", name)};
    for (Rows rows = sql.Query("SELECT submission FROM submissions WHERE ended = 0");
         rows.Next();) {
      const auto submission = rows.Parse<v1::Submission>(0);
      if (!name.empty() && std::ranges::count(submission.censuses(), name) == 0) continue;
      ++progress.submissions;
      progress.jobs += submission.job_count() - submission.finished_job_count();
      progress.censuses.insert(submission.censuses().begin(), submission.censuses().end());
    }
    return progress;
  });
}

absl::StatusOr<FoundSources> Censuses::ListSources(const SourceQuery& query) {
  return database_.Read([&](Transaction& sql) { return FindSources(sql, query); });
}

absl::StatusOr<std::vector<v1::Member>> Censuses::ListMembers(const v1::ListMembersRequest& query,
                                                              const std::string& after_id,
                                                              int limit) {
  return database_.Read([&](Transaction& sql) { return FindMembers(sql, query, after_id, limit); });
}

absl::StatusOr<std::vector<v1::CensusEntry>> Censuses::List(const std::string& query,
                                                            const std::string& after_name,
                                                            const std::string& after_battery,
                                                            int limit) {
  return database_.Read([&](Transaction& sql) {
    std::vector<v1::CensusEntry> entries;
    for (Rows rows = sql.Query(absl::StrCat("SELECT name, battery, update_time FROM censuses "
                                            "WHERE (name, battery) > (?, ?) AND ",
                                            sql.Spell("instr", "strpos"), "(", LowerName(sql),
                                            ", lower(?)) > 0 ORDER BY name, battery LIMIT ?"),
                               after_name, after_battery, query, limit);
         rows.Next();) {
      v1::CensusEntry& entry = entries.emplace_back(CensusEntryAt(rows));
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

absl::StatusOr<std::vector<wire::Result>> Censuses::OneOfEachFamily(const std::string& battery,
                                                                    int limit) {
  return database_.Read([&](Transaction& sql) {
    std::vector<wire::Result> members;
    for (Rows rows =
             sql.Query("SELECT result FROM members WHERE id IN (SELECT min(id) FROM members "
                       "WHERE battery = ? AND present = 1 AND family != '' "
                       "GROUP BY family ORDER BY count(*) DESC, family LIMIT ?) ORDER BY id",
                       battery, limit);
         rows.Next();) {
      members.emplace_back(rows.Parse<wire::Result>(0)).clear_values();
    }
    return members;
  });
}

absl::StatusOr<std::deque<v1::CensusEntry>> Censuses::UnderEarlierBatteries() {
  return database_.Read([](Transaction& sql) {
    std::deque<v1::CensusEntry> entries;
    for (const std::string_view battery : battery::kEarlier) {
      for (Rows rows = sql.Query("SELECT name, battery, update_time FROM censuses "
                                 "WHERE battery = ? ORDER BY update_time DESC",
                                 std::string(battery));
           rows.Next();)
        entries.push_back(CensusEntryAt(rows));
    }
    return entries;
  });
}

absl::StatusOr<Censuses::Totals> Censuses::Count() {
  return database_.Read([](Transaction& sql) {
    return Totals{
        .members = sql.Integer("SELECT count(*) FROM members WHERE present = 1"),
        .clusters = sql.Integer(
            "SELECT count(DISTINCT cluster) FROM members WHERE present = 1 AND cluster != ''"),
        .families = sql.Integer("SELECT count(*) FROM (SELECT DISTINCT census, family FROM members "
                                "WHERE present = 1 AND family != '') AS families")};
  });
}

}  // namespace census
