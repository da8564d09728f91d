#include "server/store/erasure.h"

#include <map>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_cat.h>

#include "server/store/events.h"
#include "server/store/membership.h"
#include "server/store/repositories.h"
#include "server/store/tasks.h"
#include "server/store/unused_files.h"

namespace census {
namespace {

// The event stays, since watchers count on each source that joined to leave.
void Redact(Transaction& sql, v1::Change& change) {
  v1::Member& member = *change.mutable_member();
  if (auto same = sql.Find<v1::Source>(
          "SELECT source FROM sources WHERE key = ? AND member = ? ORDER BY submission LIMIT 1",
          SourceKey(member.census(), member.battery(), member.sources(0)), member.id())) {
    *member.mutable_sources(0) = *std::move(same);
    return;
  }
  v1::Member left;
  left.set_id(member.id());
  left.set_census(member.census());
  left.add_sources()->set_submission_id(member.sources(0).submission_id());
  member = std::move(left);
  change.set_erased(true);
}

void RedactEvents(Transaction& sql, const std::string& topic,
                  absl::FunctionRef<bool(const std::string& submission_id)> is_erased) {
  for (int64_t last = 0, before = -1; last != before;) {
    before = last;
    // By cursor.
    std::map<int64_t, v1::WatchCensusResponse> own;
    for (Rows rows = sql.Query("SELECT cursor, event FROM events WHERE topic = ? AND cursor > ? "
                               "ORDER BY cursor LIMIT 1000",
                               topic, before);
         rows.Next();) {
      last = rows.Integer(0);
      auto event = rows.Parse<v1::WatchCensusResponse>(1);
      if (is_erased(event.change().member().sources(0).submission_id()))
        own[last] = std::move(event);
    }
    for (auto& [cursor, event] : own) {
      Redact(sql, *event.mutable_change());
      sql.Execute("UPDATE events SET event = ? WHERE topic = ? AND cursor = ?", event, topic,
                  cursor);
    }
  }
}

void EraseWorkWithoutASource(Transaction& sql) {
  for (const char* table : {"cache", "probe_values"}) {
    sql.Execute(absl::StrCat("DELETE FROM ", table,
                             " WHERE NOT EXISTS (SELECT 1 FROM members JOIN sources "
                             "ON member = members.id WHERE members.code_sha = ",
                             table, ".code_sha)"));
  }
  sql.Execute("DELETE FROM scans");
}

}  // namespace

void EraseSubmission(Transaction& sql, int64_t number, const v1::Submission& submission,
                     const v1::SubmitRequest& request) {
  RemoveEntries(sql, number);
  for (const std::string& census : submission.censuses()) {
    RedactEvents(sql, Events::CensusTopic(census),
                 [&](const std::string& id) { return id == submission.id(); });
  }
  sql.Execute("DELETE FROM events WHERE topic = ?", Events::SubmissionTopic(submission.id()));
  Tasks::Drop(sql, submission.id());
  sql.Execute("DELETE FROM jobs WHERE submission = ?", number);
  sql.Execute("DELETE FROM requests WHERE submission = ?", number);
  sql.Execute("DELETE FROM submissions WHERE number = ?", number);
  EraseWorkWithoutASource(sql);

  std::set<std::string> files;
  for (const v1::Repository& repository : request.repositories()) {
    Repositories::ForgetIfUnused(sql, submission.submitter(), repository.name());
    for (const v1::File& file : repository.files()) files.insert(file.sha256());
  }
  UnusedFiles::Release(sql, submission.submitter(), std::move(files));
}

void EraseTracesOfDeleted(Transaction& sql) {
  std::set<std::string> kept;
  for (Rows rows = sql.Query("SELECT id FROM submissions"); rows.Next();) kept.insert(rows.Text(0));
  std::vector<std::string> topics;
  for (Rows rows = sql.Query("SELECT DISTINCT topic FROM events WHERE topic LIKE ?",
                             Events::CensusTopic("%"));
       rows.Next();)
    topics.push_back(rows.Text(0));
  for (const std::string& topic : topics)
    RedactEvents(sql, topic, [&](const std::string& id) { return !kept.contains(id); });
  EraseWorkWithoutASource(sql);
}

}  // namespace census
