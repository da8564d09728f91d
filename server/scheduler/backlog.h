// The work that waits for one of this server's workers: all that is unfinished, or with a shared
// store, what this replica has claimed.
//
// Steps take turns, and within each step, submitters do. Of one submitter's fits, submissions take
// turns, and of its runs, buckets do.

#pragma once

#include <array>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>

#include "census/internal/v1/awaited.pb.h"
#include "server/core/messages.h"
#include "server/metrics/metrics.h"
#include "server/scheduler/fair_queue.h"

namespace census {

enum class Step : uint8_t { kScan, kFit, kRun };

std::string NameOf(Step step);

struct ScanTask {
  // Above 0, it only puts that share in the cache, for the scan itself to find.
  int share = 0;
  // It has waited for a share.
  bool is_resumed = false;
  // It waits while its submitter has this many jobs queued.
  std::optional<int> max_queued_jobs;
};

// A job's fit, or with the arguments from that, its run.
struct JobTask {
  int64_t id = 0;
  std::optional<v1::Arguments> fitted;
  // As in Job.
  wire::GpuUse gpu_use = wire::GPU_USE_UNSPECIFIED;
};

// An entry of the queue.
struct Task {
  // Has a worker answer a diff or a match.
  using Answerer =
      absl::FunctionRef<absl::StatusOr<wire::AwaitedAnswer>(const wire::AwaitedRequest&)>;
  // Fetches such a request, and brings the answer to its caller.
  using Awaited = std::function<absl::Status(Answerer)>;

  // The step that it begins with.
  Step step() const;
  bool is_awaited() const { return std::holds_alternative<Awaited>(work); }

  std::string submission_id;
  std::string submitter;
  std::variant<ScanTask, JobTask, Awaited> work;
  // Stops once nobody wants it from this server any more.
  std::stop_source wanted{std::nostopstate};
  // How often it has met a fault of the service.
  int faults = 0;
  absl::Time queued_at = absl::Now();
};

// Thread-safe.
class Backlog {
 public:
  struct Options {
    size_t max_scans = 1'000;
    // Of those that wait for a fit or a run.
    size_t max_jobs = 100'000;
    // At least 1.
    size_t bucket_capacity = 1'000;
  };

  explicit Backlog(Options options) : options_(options) {}

  // Returns RESOURCE_EXHAUSTED while no new submission should be accepted.
  absl::Status CheckRoom() const;
  // The same, for a queue that holds this much.
  absl::Status CheckRoom(size_t scans, size_t jobs) const;

  // Queues work that has been accepted, so it never refuses.
  void Push(Task task);

  // The same, but a second from now, or later if many are deferred.
  void Defer(Task task);

  // Takes a scan or an awaited request out, if it is still waiting.
  void Withdraw(const std::string& submission_id);

  // Queues a run in its bucket. A full bucket hands back its oldest run, which the caller must do
  // itself: that slows the fits down to the pace of the runs, and drops nothing.
  std::optional<Task> PushRun(Task task);

  // Returns nothing after `patience`, or once `stop` is requested. Scans wait while the jobs are
  // at their limit, since each may add thousands.
  std::optional<Task> Pop(const std::stop_token& stop, absl::Duration patience);

  // Waits until more workers are in Pop than there are tasks for, and returns how many more: 0
  // after `patience`, or once `stop` is requested.
  int AwaitIdleWorkers(const std::stop_token& stop, absl::Duration patience) const;

  // Returns true if the caller is to do the work named `key`, and then to Release it. Otherwise
  // another worker is at it, and `task` is queued again when that one is done.
  bool Claim(const std::string& key, const Task& task);
  void Release(const std::string& key);

  // Fills in the depths.
  Metrics::Levels Levels() const;

 private:
  size_t Jobs() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return Queue(Step::kFit).size() + Queue(Step::kRun).size();
  }
  void PushLocked(Task task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const FairQueue<Task>& Queue(Step step) const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return queues_.at(static_cast<size_t>(step));
  }

  const Options options_;
  mutable absl::Mutex mutex_;
  // One per step.
  std::array<FairQueue<Task>, 3> queues_ ABSL_GUARDED_BY(mutex_);
  // Oldest first, each with the time when it is due.
  std::deque<std::pair<absl::Time, Task>> deferred_ ABSL_GUARDED_BY(mutex_);
  size_t turn_ ABSL_GUARDED_BY(mutex_) = 0;
  int popping_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, std::vector<Task>> followers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
