#pragma once

#include "server/scheduler/claimer.h"
#include "server/scheduler/task_feed.h"

namespace census {

// For a replica. All work, awaited requests too, waits in the store's queue until some replica
// claims it.
class SharedTaskFeed final : public TaskFeed {
 public:
  struct Options {
    absl::Duration lease;
    size_t max_jobs;
    bool serves_metrics;
  };

  SharedTaskFeed(Options options, Store& store, Backlog& backlog, Metrics& metrics, Gauge gauge);

  absl::Status Start(const v1::GetServerInfoResponse& own) override;
  // The store has queued it already.
  void Offer(Task /*task*/) override {}
  absl::StatusOr<bool> HandToGpu(int64_t job_id) override;
  absl::Status CheckRoom() override;
  absl::StatusOr<bool> MustScansWait() override;
  absl::StatusOr<wire::AwaitedAnswer> Delegate(wire::AwaitedRequest awaited,
                                               Interrupted interrupted) override;
  absl::StatusOr<v1::GetServerInfoResponse> DescribeWorkers() override;
  absl::StatusOr<Activity> GetActivity() override;
  absl::StatusOr<bool> SpeakForStore(Metrics::Levels& levels) override;

 private:
  absl::StatusOr<wire::AwaitedAnswer> Ask(const wire::AwaitedRequest& awaited, bool needs_gpu,
                                          Interrupted interrupted);
  absl::StatusOr<bool> HasGpuAtWork();
  wire::ReplicaState State();
  absl::StatusOr<Tasks::Depth> Depth();

  const Options options_;
  Store& store_;
  Backlog& backlog_;
  Metrics& metrics_;
  const Gauge gauge_;
  v1::GetServerInfoResponse own_;

  absl::Mutex mutex_;
  Tasks::Depth depth_ ABSL_GUARDED_BY(mutex_);
  absl::Time depth_holds_until_ ABSL_GUARDED_BY(mutex_);

  Claimer claimer_;
};

}  // namespace census
