#pragma once

#include <atomic>

#include "server/scheduler/task_feed.h"
#include "server/store/store.h"

namespace census {

// For the only server of a store. Its backlog holds all that is unfinished, and is rebuilt at
// start.
class LoneTaskFeed final : public TaskFeed {
 public:
  LoneTaskFeed(Store& store, Backlog& backlog, Metrics& metrics, Gauge gauge)
      : store_(store), backlog_(backlog), metrics_(metrics), gauge_(std::move(gauge)) {}

  absl::Status Start(const v1::GetServerInfoResponse& own) override;
  void Offer(Task task) override { backlog_.Push(std::move(task)); }
  absl::StatusOr<bool> HandToGpu(int64_t /*job_id*/) override { return false; }
  absl::Status CheckRoom() override { return backlog_.CheckRoom(); }
  absl::StatusOr<bool> MustScansWait() override { return false; }
  absl::StatusOr<wire::AwaitedAnswer> Delegate(wire::AwaitedRequest awaited,
                                               Interrupted interrupted) override;
  absl::StatusOr<v1::GetServerInfoResponse> DescribeWorkers() override { return own_; }
  absl::StatusOr<Activity> GetActivity() override;
  absl::StatusOr<bool> SpeakForStore(Metrics::Levels& /*levels*/) override { return true; }

 private:
  Store& store_;
  Backlog& backlog_;
  Metrics& metrics_;
  const Gauge gauge_;
  v1::GetServerInfoResponse own_;
  std::atomic<int64_t> awaited_count_ = 0;
};

}  // namespace census
