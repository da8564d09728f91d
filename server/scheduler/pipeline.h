#pragma once

#include <optional>
#include <stop_token>

#include "server/scheduler/backlog.h"
#include "server/scheduler/examiner.h"
#include "server/scheduler/work_key.h"
#include "server/store/store.h"

namespace census {

// Takes tasks one step further on one worker: scan → fit → a bucket's queue → run → store.
// Not thread-safe: each worker has its own.
class Pipeline {
 public:
  Pipeline(Store& store, Backlog& backlog, Metrics& metrics, Examiner& examiner,
           absl::Duration default_timeout)
      : store_(store),
        backlog_(backlog),
        metrics_(metrics),
        examiner_(examiner),
        default_timeout_(default_timeout) {}

  // May return a run that found no room in its bucket, which the caller must advance next.
  absl::StatusOr<std::optional<Task>> Advance(const Task& task, const std::stop_token& stop);

 private:
  using MaybeResult = absl::StatusOr<std::optional<wire::Result>>;

  absl::Status Scan(const Task& task, const std::stop_token& stop);
  absl::StatusOr<std::optional<Task>> Fit(const Task& task, const wire::Job& job,
                                          const std::stop_token& stop);
  absl::Status Run(const Task& task, const wire::Job& job, const std::stop_token& stop);
  absl::Status Finish(const Task& task, const wire::Job& job, wire::Result result);

  MaybeResult Cached(Step step, const WorkKey& key);
  // From the cache, or else from `work`. Nothing if another worker is at it: the task will return.
  MaybeResult Once(const Task& task, const WorkKey& key,
                   absl::FunctionRef<absl::StatusOr<wire::Result>()> work);

  Store& store_;
  Backlog& backlog_;
  Metrics& metrics_;
  Examiner& examiner_;
  const absl::Duration default_timeout_;
};

}  // namespace census
