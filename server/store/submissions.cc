#include "server/store/submissions.h"

#include <algorithm>
#include <set>

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/message_differencer.h>

#include "server/core/packing.h"
#include "server/core/status_macros.h"
#include "server/store/erasure.h"
#include "server/store/events.h"
#include "server/store/files.h"
#include "server/store/membership.h"
#include "server/store/repositories.h"
#include "server/store/rerun.h"
#include "server/store/result_cache.h"
#include "server/store/rows.h"
#include "server/store/unused_files.h"

namespace census {
namespace {

struct Stored {
  int64_t number;
  v1::Submission submission;
};

Stored RequireSubmission(Transaction& sql, const std::string& id) {
  Rows rows = sql.Query("SELECT number, submission FROM submissions WHERE id = ?", id);
  if (!rows.Next()) Abort(absl::NotFoundError(absl::StrCat("there is no submission '", id, "'")));
  return {.number = rows.Integer(0), .submission = rows.Parse<v1::Submission>(1)};
}

v1::SubmitRequest LoadRequest(Transaction& sql, int64_t number) {
  Rows rows = sql.Query("SELECT request FROM requests WHERE submission = ?", number);
  rows.Next();
  return rows.Parse<v1::SubmitRequest>(0);
}

void SaveSubmission(Transaction& sql, const v1::Submission& submission) {
  sql.Execute("UPDATE submissions SET ended = ?, submission = ? WHERE id = ?", HasEnded(submission),
              submission, submission.id());
}

std::string NewId() {
  absl::BitGen random;
  return absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
}

// Saves a submission whose state has changed.
void Publish(Transaction& sql, v1::Submission& submission) {
  if (HasEnded(submission)) *submission.mutable_end_time() = Now();
  SaveSubmission(sql, submission);
  v1::WatchSubmissionResponse event;
  *event.mutable_submission() = submission;
  Events::Append(sql, Events::SubmissionTopic(submission.id()), event);
}

void Record(Transaction& sql, int64_t number, wire::Job job, const wire::Result& result) {
  if (absl::Status status = Unpack(*job.mutable_implementation()); !status.ok())
    Abort(std::move(status));
  v1::WatchSubmissionResponse event;
  *event.mutable_member() = result.member();
  event.mutable_member()->set_id(EnterMember(sql, number, job, result));
  *event.mutable_member()->add_sources() = job.source();
  Events::Append(sql, Events::SubmissionTopic(job.source().submission_id()), event);
}

// Saves a running submission after `count` more of its jobs have finished.
void Advance(Transaction& sql, v1::Submission& submission, int count) {
  submission.set_finished_job_count(submission.finished_job_count() + count);
  if (submission.finished_job_count() < submission.job_count()) {
    SaveSubmission(sql, submission);
  } else {
    submission.set_state(v1::SUBMISSION_STATE_DONE);
    Publish(sql, submission);
  }
}

// Many in a statement, since each takes a round trip. Returns their ids in order.
std::vector<int64_t> InsertJobs(Transaction& sql, int64_t number, std::span<const wire::Job> jobs) {
  constexpr size_t kBatch = 32;
  std::vector<int64_t> ids;
  for (size_t at = 0; at < jobs.size(); at += kBatch) {
    std::string statement = "INSERT INTO jobs (submission, job) VALUES ";
    std::vector<Value> values = {number};
    for (const wire::Job& job : jobs.subspan(at, std::min(kBatch, jobs.size() - at))) {
      values.emplace_back(Blob{job.SerializeAsString()});
      absl::StrAppend(&statement, values.size() > 2 ? ", " : "", "(?1, ?", values.size(), ")");
    }
    for (Rows rows = sql.QueryWith(statement + " RETURNING id", values); rows.Next();)
      ids.push_back(rows.Integer(0));
  }
  std::ranges::sort(ids);
  return ids;
}

std::optional<v1::Submission> RepeatOf(Transaction& sql, const std::string& submitter,
                                       const v1::SubmitRequest& request) {
  Rows rows = sql.Query(
      "SELECT number, submission FROM submissions "
      "WHERE submitter = ? AND request_id = ? AND request_id != ''",
      submitter, request.request_id());
  if (!rows.Next()) return std::nullopt;
  if (!google::protobuf::util::MessageDifferencer::Equals(LoadRequest(sql, rows.Integer(0)),
                                                          request)) {
    Abort(absl::AlreadyExistsError(absl::StrCat("the request id '", request.request_id(),
                                                "' was used for a different request")));
  }
  return rows.Parse<v1::Submission>(1);
}

// Of the request id of a rerun, which is how a submission's copies are found.
std::string RerunPrefix(const std::string& original_id) {
  return absl::StrCat("rerun of ", original_id, " ");
}

v1::Submission Insert(Transaction& sql, const std::string& id, const std::string& submitter,
                      const v1::SubmitRequest& request, std::optional<int> max_queued_jobs) {
  constexpr int kNamedRepositories = 10;
  v1::Submission submission;
  for (const v1::Repository& repository : request.repositories()) {
    Files::Require(sql, submitter, repository);
    Repositories::Register(sql, submitter, repository);
    if (submission.repositories_size() < kNamedRepositories)
      submission.add_repositories(repository.name());
  }
  submission.set_submitter(submitter);
  submission.set_id(id);
  submission.set_state(v1::SUBMISSION_STATE_QUEUED);
  *submission.mutable_create_time() = Now();
  const int64_t number = sql.Integer(
      "INSERT INTO submissions (id, submitter, request_id, ended, submission) "
      "VALUES (?, ?, ?, 0, ?) RETURNING number",
      id, submitter, request.request_id(), submission);
  sql.Execute("INSERT INTO requests VALUES (?, ?, '')", number, request);
  Tasks::AddScan(sql, submission, request.device(), max_queued_jobs);
  Publish(sql, submission);
  return submission;
}

void AddFilesOf(const wire::Job& job, std::set<std::string>& needed) {
  const wire::Implementation& implementation = job.implementation();
  for (const v1::File& file : implementation.files()) needed.insert(file.sha256());
  needed.insert(implementation.witnesses().begin(), implementation.witnesses().end());
}

std::set<std::string> FilesOfSources(Transaction& sql, int64_t number) {
  std::set<std::string> needed;
  for (Rows rows = sql.Query("SELECT job FROM sources WHERE submission = ?", number); rows.Next();)
    AddFilesOf(rows.Parse<wire::Job>(0), needed);
  return needed;
}

// Takes the transaction's locks: `names`, and those that the surveys need. Returns what they find
// gone. Which censuses that is in is known only from a look before the locks, so this aborts with
// ABORTED if a second look finds more.
std::vector<Entry> LockAndFindGone(Transaction& sql, int64_t number,
                                   const std::map<Lineage, wire::Survey>& surveys,
                                   std::vector<std::string> names) {
  const auto look = [&] {
    std::vector<Entry> gone;
    for (const auto& [lineage, survey] : surveys)
      std::ranges::move(FindGone(sql, number, lineage, survey), std::back_inserter(gone));
    return gone;
  };
  for (const auto& [lineage, _] : surveys) names.push_back(LockOf(lineage));
  for (const Entry& entry : look()) names.push_back(Events::CensusTopic(entry.census));
  sql.Lock(names);
  std::vector<Entry> gone = look();
  for (const Entry& entry : gone) {
    if (!sql.Holds(Events::CensusTopic(entry.census))) Abort(absl::AbortedError("again"));
  }
  return gone;
}

}  // namespace

bool HasEnded(const v1::Submission& submission) {
  return submission.state() != v1::SUBMISSION_STATE_QUEUED &&
         submission.state() != v1::SUBMISSION_STATE_RUNNING;
}

absl::StatusOr<std::optional<v1::Submission>> Submissions::FindRepeat(
    const std::string& submitter, const v1::SubmitRequest& request) {
  return database_.Read([&](Transaction& sql) { return RepeatOf(sql, submitter, request); });
}

absl::StatusOr<v1::Submission> Submissions::Create(const std::string& submitter,
                                                   const v1::SubmitRequest& request,
                                                   std::optional<int> max_queued_jobs) {
  const std::string id = NewId();
  return database_.WriteAlongside([&](Transaction& sql) {
    // One at a time, so that numbers rise in commit order, and a repeat is seen.
    sql.Lock({"intake", Events::SubmissionTopic(id)});
    std::optional<v1::Submission> repeat = RepeatOf(sql, submitter, request);
    return repeat ? *std::move(repeat) : Insert(sql, id, submitter, request, max_queued_jobs);
  });
}

v1::Submission Submissions::Create(Transaction& sql, const std::string& submitter,
                                   const v1::SubmitRequest& request) {
  return Insert(sql, NewId(), submitter, request, std::nullopt);
}

absl::StatusOr<std::vector<std::string>> Submissions::CreateReruns(const std::string& census,
                                                                   const std::string& battery) {
  return database_.Write([&](Transaction& sql) {
    const std::string name = ResolveCensus(sql, census, battery).name();
    std::vector<std::string> ids;
    for (const auto& [number, held] : SourcesToRerun(sql, name, battery)) {
      const std::string& submitter = held.front().source().submitter();
      v1::SubmitRequest rerun =
          RerunOf(LoadRequest(sql, number), UnusedFiles::NeededBy(sql, number), held);
      rerun.set_request_id(RerunPrefix(held.front().source().submission_id()) + NewId());
      ids.push_back(Create(sql, submitter, rerun).id());
    }
    return ids;
  });
}

absl::StatusOr<std::vector<std::string>> Submissions::WithItsReruns(const std::string& id) {
  return database_.Read([&](Transaction& sql) {
    const std::string submitter = RequireSubmission(sql, id).submission.submitter();
    std::vector<std::string> ids = {id};
    for (size_t i = 0; i < ids.size(); ++i) {
      const std::string prefix = RerunPrefix(ids[i]);
      for (Rows rows = sql.Query("SELECT id FROM submissions WHERE submitter = ? "
                                 "AND request_id != '' AND request_id > ? AND request_id < ?",
                                 submitter, prefix, prefix + "~");
           rows.Next();)
        ids.push_back(rows.Text(0));
    }
    return ids;
  });
}

absl::StatusOr<bool> Submissions::AnyIsUnfinished() {
  return database_.Read([](Transaction& sql) {
    return sql.Execute("SELECT 1 FROM submissions WHERE ended = 0 LIMIT 1");
  });
}

absl::Status Submissions::Delete(const std::string& id) {
  RETURN_IF_ERROR(database_.Write([&](Transaction& sql) {
    const auto [number, submission] = RequireSubmission(sql, id);
    EraseSubmission(sql, number, submission, LoadRequest(sql, number));
  }));
  absl::Status compacted = database_.Compact(/*rewrites=*/true);
  if (compacted.ok()) return compacted;
  return absl::FailedPreconditionError(absl::StrCat(
      "the submission is deleted, but traces of it may be left in the store's file until the next "
      "deletion, since that could not be written anew: ",
      compacted.message()));
}

absl::StatusOr<Submissions::Load> Submissions::LoadOf(const std::string& submitter) {
  return database_.Read([&](Transaction& sql) {
    Load load;
    for (Rows rows = sql.Query(
             "SELECT submission FROM submissions WHERE submitter = ? AND ended = 0", submitter);
         rows.Next();) {
      const auto submission = rows.Parse<v1::Submission>(0);
      if (submission.state() == v1::SUBMISSION_STATE_QUEUED) ++load.unscanned;
      load.jobs += submission.job_count() - submission.finished_job_count();
    }
    return load;
  });
}

absl::StatusOr<v1::Submission> Submissions::Get(const std::string& id) {
  return database_.Read([&](Transaction& sql) { return RequireSubmission(sql, id).submission; });
}

absl::StatusOr<std::vector<v1::Submission>> Submissions::List(const std::string& submitter,
                                                              bool only_unfinished,
                                                              const std::string& before_id,
                                                              int limit) {
  return database_.Read([&](Transaction& sql) {
    const int64_t before = before_id.empty() ? INT64_MAX : RequireSubmission(sql, before_id).number;
    std::vector<v1::Submission> own;
    for (Rows rows = sql.Query("SELECT submission FROM submissions WHERE submitter = ? "
                               "AND number < ? AND ended <= ? ORDER BY number DESC LIMIT ?",
                               submitter, before, !only_unfinished, limit);
         rows.Next();) {
      v1::Submission& submission = own.emplace_back(rows.Parse<v1::Submission>(0));
      submission.clear_unknown_names();
      submission.clear_omissions();
    }
    return own;
  });
}

absl::StatusOr<v1::SubmitRequest> Submissions::GetRequest(const std::string& id) {
  return database_.Read(
      [&](Transaction& sql) { return LoadRequest(sql, RequireSubmission(sql, id).number); });
}

absl::StatusOr<std::vector<Submissions::Unfinished>> Submissions::ListUnfinished() {
  return database_.Read([](Transaction& sql) {
    std::vector<Unfinished> all;
    for (Rows rows = sql.Query(
             "SELECT number, submission FROM submissions WHERE ended = 0 ORDER BY number");
         rows.Next();) {
      Unfinished& unfinished = all.emplace_back(rows.Parse<v1::Submission>(1));
      for (Rows jobs =
               sql.Query("SELECT id FROM jobs WHERE submission = ? ORDER BY id", rows.Integer(0));
           jobs.Next();) {
        unfinished.jobs.push_back(jobs.Integer(0));
      }
    }
    return all;
  });
}

absl::StatusOr<std::optional<std::vector<int64_t>>> Submissions::Start(
    const std::string& id, std::span<const wire::Job> jobs,
    std::span<const std::pair<wire::Job, wire::Result>> known, const wire::ScanSummary& summary) {
  std::vector<const wire::Job*> all;
  std::vector<std::string> locks = {Events::SubmissionTopic(id)};
  for (const wire::Job& job : jobs) all.push_back(&job);
  for (const auto& [job, result] : known) {
    all.push_back(&job);
    locks.push_back(Events::CensusTopic(result.member().census()));
    locks.push_back(LockOf(Lineage::Of(job.source())));
  }
  std::set<std::string> censuses;
  std::set<std::string> needed;
  for (const wire::Job* job : all) {
    censuses.insert(job->implementation().census());
    AddFilesOf(*job, needed);
  }

  const auto start = [&](Transaction& sql) -> std::optional<std::vector<int64_t>> {
    const auto [number, queued] = RequireSubmission(sql, id);
    const std::string& submitter = queued.submitter();
    const auto surveys =
        SurveysOf(submitter, LoadRequest(sql, number).repositories(), summary, all);
    locks.push_back(Files::LockOf(submitter));
    const std::vector<Entry> gone = LockAndFindGone(sql, number, surveys, locks);
    v1::Submission submission = RequireSubmission(sql, id).submission;
    if (submission.state() != v1::SUBMISSION_STATE_QUEUED) return std::nullopt;

    std::vector<int64_t> ids = InsertJobs(sql, number, jobs);
    Tasks::ReplaceScanWithJobs(sql, submission);
    UnusedFiles::Keep(sql, submitter, number, needed);
    submission.mutable_censuses()->Add(censuses.begin(), censuses.end());
    *submission.mutable_unknown_names() = summary.unknown_names();
    *submission.mutable_omissions() = summary.omissions();
    submission.set_retired_count(static_cast<int>(gone.size()));
    submission.set_job_count(static_cast<int>(all.size()));
    submission.set_state(v1::SUBMISSION_STATE_RUNNING);
    if (submission.job_count() > 0) Publish(sql, submission);
    for (const auto& [job, result] : known) Record(sql, number, job, result);
    // After those, so that a member whose code has only moved never leaves.
    for (const Entry& entry : gone) RetireEntry(sql, entry);
    for (const auto& [lineage, survey] : surveys) SaveSurvey(sql, number, lineage, survey);
    Advance(sql, submission, static_cast<int>(known.size()));
    return ids;
  };
  while (true) {
    auto started = database_.WriteAlongside(start);
    if (!absl::IsAborted(started.status())) return started;
  }
}

absl::StatusOr<std::optional<wire::Job>> Submissions::FindJob(int64_t job_id) {
  return database_.Read([&](Transaction& sql) {
    return sql.Find<wire::Job>("SELECT job FROM jobs WHERE id = ?", job_id);
  });
}

absl::StatusOr<bool> Submissions::FinishJob(int64_t job_id, wire::Result result,
                                            const std::string& cache_key) {
  absl::Status status = database_.WriteAlongside([&](Transaction& sql) {
    const auto job = sql.Find<wire::Job>("SELECT job FROM jobs WHERE id = ?", job_id);
    if (!job) Abort(absl::AbortedError("gone"));
    // The bulk goes in before the locks, which the submission's other jobs wait for.
    if (result.has_probe_values()) {
      result.set_probe_values_id(
          sql.Integer("INSERT INTO probe_values (data, code_sha) VALUES (?, ?) RETURNING id",
                      result.probe_values(), result.member().code_sha()));
      result.clear_probe_values();
    }
    const std::string& id = job->source().submission_id();
    sql.Lock({Events::SubmissionTopic(id), Events::CensusTopic(result.member().census()),
              LockOf(Lineage::Of(job->source()))});
    if (!tasks_.RemoveJob(sql, job_id)) Abort(absl::AbortedError("late"));
    sql.Execute("DELETE FROM jobs WHERE id = ?", job_id);
    if (!cache_key.empty())
      ResultCache::Put(sql, {.key = cache_key, .code_sha = result.member().code_sha()}, result);
    auto [number, submission] = RequireSubmission(sql, id);
    Record(sql, number, *job, result);
    Advance(sql, submission, 1);
  });
  if (status.ok() || absl::IsAborted(status)) return status.ok();
  return status;
}

absl::StatusOr<v1::Submission> Submissions::End(const std::string& id, v1::SubmissionState state,
                                                std::string_view error) {
  return database_.WriteAlongside([&](Transaction& sql) {
    const std::string submitter = RequireSubmission(sql, id).submission.submitter();
    sql.Lock({Events::SubmissionTopic(id), Files::LockOf(submitter)});
    Stored stored = RequireSubmission(sql, id);
    if (!HasEnded(stored.submission)) {
      UnusedFiles::Keep(sql, submitter, stored.number, FilesOfSources(sql, stored.number));
      Tasks::Drop(sql, id);
      sql.Execute("DELETE FROM jobs WHERE submission = ?", stored.number);
      stored.submission.set_state(state);
      stored.submission.set_error(error);
      Publish(sql, stored.submission);
    }
    return stored.submission;
  });
}

}  // namespace census
