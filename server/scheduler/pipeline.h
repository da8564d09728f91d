#pragma once

#include <optional>
#include <stop_token>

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

  // May return a run that found no room in its bucket, which the caller must advance next.
  absl::StatusOr<std::optional<Task>> Advance(const Task& task, const std::stop_token& stop);

 private:
  using MaybeResult = absl::StatusOr<std::optional<wire::Result>>;
  using MaybeScanned = absl::StatusOr<std::optional<wire::Scanned>>;

  // Both return nothing if another worker is at it. The task then comes back.
  MaybeScanned ScanShare(const Task& task, const wire::ScanRequest& scan,
                         const std::stop_token& stop);
  MaybeResult FitOnce(const Task& task, const wire::Job& job, const std::stop_token& stop);

  absl::StatusOr<bool> MustWait(const Task& scan, const std::string& submitter);
  absl::Status Scan(const Task& task, const std::stop_token& stop);
  absl::Status Start(const v1::Submission& submission, const v1::SubmitRequest& request,
                     wire::Scanned scanned);
  absl::StatusOr<std::optional<Task>> Fit(const Task& task, const wire::Job& job,
                                          const std::stop_token& stop);
  absl::Status Run(const Task& task, const wire::Job& job, const std::stop_token& stop);
  // With a `cache_key`, also caches the result.
  absl::Status Finish(const Task& task, const wire::Job& job, wire::Result result,
                      const std::string& cache_key = "");
  void Count(const std::string& submission_id, const v1::Member& member);

  // The job's result, if the cache has all that it takes.
  MaybeResult Known(const wire::Job& job);
  // How its fit ended, if it needs none or the cache has it.
  MaybeResult KnownFit(const wire::Job& job);
  MaybeResult Cached(const WorkKey& key) { return store_.cache().Find(key.Lookups()); }
  WorkKey KeyOfRun(const wire::Job& job, const v1::Arguments& arguments) const {
    return WorkKey::OfRun(job, arguments, HelloFor(job), examiner_.reuses());
  }
  wire::Hello HelloFor(const wire::Job& job) const { return examiner_.HelloFor(job.device()); }

  Store& store_;
  TaskFeed& feed_;
  Backlog& backlog_;
  Metrics& metrics_;
  Examiner& examiner_;
  const Options options_;
};

}  // namespace census
