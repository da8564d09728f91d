// Submissions and their unfinished jobs.
//
// Each step is one transaction that also appends its events, and is a no-op if it was taken before
// or the submission has ended. So after a crash it is safe to do again whatever is still listed.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/core/messages.h"
#include "server/store/sql/database.h"
#include "server/store/tasks.h"

namespace census {

// Thread-safe. Look-ups by id return NOT_FOUND.
class Submissions {
 public:
  struct Unfinished {
    v1::Submission submission;
    std::vector<int64_t> jobs;
  };

  // What one submitter has waiting.
  struct Load {
    int unscanned = 0;
    int64_t jobs = 0;
  };

  Submissions(Database& database, const Tasks& tasks) : database_(database), tasks_(tasks) {}

  // The submission that this request made before, if any. Returns ALREADY_EXISTS if its request id
  // was used for another request.
  absl::StatusOr<std::optional<v1::Submission>> FindRepeat(const std::string& submitter,
                                                           const v1::SubmitRequest& request);
  // Returns FAILED_PRECONDITION if one of its files is not stored, and a repeat as FindRepeat does.
  // Its scan is to wait while the submitter has `max_queued_jobs`.
  absl::StatusOr<v1::Submission> Create(const std::string& submitter,
                                        const v1::SubmitRequest& request,
                                        std::optional<int> max_queued_jobs = {});
  // Requires the only writer.
  static v1::Submission Create(Transaction& sql, const std::string& submitter,
                               const v1::SubmitRequest& request);
  // Creates what RerunCensus does, and returns the ids.
  absl::StatusOr<std::vector<std::string>> CreateReruns(const std::string& census,
                                                        const std::string& battery);
  // Its id, and then those of the reruns that copied its files.
  absl::StatusOr<std::vector<std::string>> WithItsReruns(const std::string& id);
  absl::StatusOr<bool> AnyIsUnfinished();
  absl::Status Delete(const std::string& id);

  absl::StatusOr<Load> LoadOf(const std::string& submitter);

  absl::StatusOr<v1::Submission> Get(const std::string& id);
  // A submitter's own, newest first, as ListSubmissions has them.
  absl::StatusOr<std::vector<v1::Submission>> List(const std::string& submitter,
                                                   bool only_unfinished,
                                                   const std::string& before_id, int limit);
  absl::StatusOr<v1::SubmitRequest> GetRequest(const std::string& id);
  // Oldest first.
  absl::StatusOr<std::vector<Unfinished>> ListUnfinished();

  // Records what the scan found, and retires what it shows to be gone. Finishes the jobs whose
  // results are `known` already, and returns the ids of the others. Nothing if the submission had
  // been started or ended.
  absl::StatusOr<std::optional<std::vector<int64_t>>> Start(
      const std::string& id, std::span<const wire::Job> jobs,
      std::span<const std::pair<wire::Job, wire::Result>> known, const wire::ScanSummary& summary);
  // Nothing if the job has finished or was cancelled.
  absl::StatusOr<std::optional<wire::Job>> FindJob(int64_t job_id);
  // Returns false, and keeps nothing, if the job is gone or another replica has taken it over. With
  // a `cache_key`, also caches the result.
  absl::StatusOr<bool> FinishJob(int64_t job_id, wire::Result result,
                                 const std::string& cache_key = "");
  // Drops the unfinished jobs.
  absl::StatusOr<v1::Submission> End(const std::string& id, v1::SubmissionState state,
                                     std::string_view error = "");

 private:
  Database& database_;
  const Tasks& tasks_;
};

bool HasEnded(const v1::Submission& submission);

}  // namespace census
