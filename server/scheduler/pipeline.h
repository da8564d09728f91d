#pragma once

#include <optional>
#include <stop_token>

#include "server/core/examination.h"
#include "server/examiner/examiner.h"
#include "server/scheduler/task_feed.h"
#include "server/scheduler/work_key.h"
#include "server/store/store.h"

namespace census {

// Takes tasks one step further on one worker: scan → fit → a bucket's queue → run → store.
// Not thread-safe: each worker has its own.
class Pipeline {
 public:
  struct Options {
    absl::Duration default_timeout;
    int workers;
  };

  Pipeline(Store& store, TaskFeed& feed, Backlog& backlog, Metrics& metrics, Examiner& examiner,
           Options options)
      : store_(store),
        feed_(feed),
        backlog_(backlog),
        metrics_(metrics),
        examiner_(examiner),
        options_(options) {}

  // May return a task that the caller must advance next, such as a run that found no room in its
  // bucket.
  absl::StatusOr<std::optional<Task>> Advance(const Task& task, const std::stop_token& stop);

 private:
  using MaybeResult = absl::StatusOr<std::optional<wire::Result>>;
  using MaybeScanned = absl::StatusOr<std::optional<wire::Scanned>>;

  // Returns nothing if another worker is at it. The task then comes back.
  MaybeScanned ScanShare(const Task& task, const wire::ScanRequest& scan,
                         const std::stop_token& stop);
  absl::StatusOr<bool> MustWait(const ScanTask& scan, const std::string& submitter);
  absl::Status Scan(const Task& task, const std::stop_token& stop);
  absl::Status Start(const v1::Submission& submission, const v1::SubmitRequest& request,
                     wire::Scanned scanned);
  // The job's result, if the cache has every step of it.
  MaybeResult Known(wire::Job job);

  absl::StatusOr<std::optional<Task>> Examine(const Task& task, const std::stop_token& stop);
  // Returns the result of the examination's next step, from the cache or else from the worker. For
  // the worker's, it sets `cache_key`, and leaves it to the caller to keep the result there.
  absl::StatusOr<wire::Result> TakeStep(const Examination& examination, const WorkKey& key,
                                        const std::stop_token& stop, std::string& cache_key);
  // Returns whether the job goes on with a GPU: in `next`, or on another replica.
  absl::StatusOr<bool> MoveToGpu(const Task& task, const Examination& examination,
                                 std::optional<Task>& next);
  absl::Status Finish(const Task& task, Examination examination, const std::string& cache_key);
  void Count(const std::string& submission_id, const v1::Member& member);

  absl::StatusOr<wire::AwaitedAnswer> Answer(const wire::AwaitedRequest& awaited,
                                             const std::stop_token& stop);

  WorkKey KeyOfNextStep(const Examination& examination) const;

  Store& store_;
  TaskFeed& feed_;
  Backlog& backlog_;
  Metrics& metrics_;
  Examiner& examiner_;
  const Options options_;
};

}  // namespace census
