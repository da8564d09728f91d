// The queue that the replicas of a PostgreSQL store share.
//
// A task is added and removed in the transaction that adds and removes its work. A replica claims
// it for the length of a lease, which it keeps renewing. Once a lease has ended, another replica
// may claim the task, and from then on the first one's answer is refused. All times are the
// database's, so no two clocks are compared.
//
// Each replica goes round the submitters. One submitter's submissions take turns too: the nth job
// of one is due n turns after the front of that submitter's queue.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include "census/v1/submission.pb.h"
#include "server/store/sql/database.h"

namespace census {

// One replica's view. Thread-safe.
class Tasks {
 public:
  struct Lease {
    int64_t task_id = 0;
    // Empty for an awaited request.
    std::string submission_id;
    std::string submitter;
    // 0 for a scan.
    int64_t job_id = 0;
    std::optional<int> max_queued_jobs;
    absl::Duration waited;
    // How many replicas have gone silent over it.
    int takeovers = 0;
  };

  struct Depth {
    struct Count {
      size_t scans = 0;
      size_t jobs = 0;
    };
    Count all;
    Count unclaimed;
    size_t unclaimed_for_gpus = 0;
  };

  // Notified when there is more to claim.
  static constexpr std::string_view kTopic = "tasks";

  Tasks(Database& database, int64_t replica_id) : database_(database), replica_id_(replica_id) {}

  // With SQLite, whose one server keeps its queue in memory, these four do nothing.
  static void AddScan(Transaction& sql, const v1::Submission& submission, v1::Device device,
                      std::optional<int> max_queued_jobs);
  static void ReplaceScanWithJobs(Transaction& sql, const v1::Submission& submission);
  static void Drop(Transaction& sql, const std::string& submission_id);
  // Returns false if another replica has claimed it.
  bool RemoveJob(Transaction& sql, int64_t job_id) const;

  // For a task that is to come next.
  static int64_t NextTurn(Transaction& sql, const std::string& submitter, bool needs_gpu);

  // Returns up to `count` tasks, and none if nothing waits.
  // A replica with a GPU gets the tasks that need one first.
  absl::StatusOr<std::vector<Lease>> Claim(int count, bool has_gpu, absl::Duration lease);
  // Returns those that this replica still holds, but for any that is being removed right now.
  absl::StatusOr<std::vector<Lease>> Renew(absl::Duration lease);
  // Lets the others have this replica's tasks at once.
  absl::Status Release();
  // The same for one job, which only a replica with a GPU can then claim.
  absl::Status HandToGpu(int64_t job_id);

  absl::StatusOr<Depth> Count();

 private:
  Database& database_;
  const int64_t replica_id_;
  absl::Mutex mutex_;
  // Whose task was claimed last.
  std::string last_submitter_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
