#pragma once

#include <future>

#include "server/scheduler/task_feed.h"
#include "server/store/store.h"

namespace census {

// Asks the store for its part of the metrics. Thread-safe.
class StoreGauge {
 public:
  StoreGauge(Store& store, TaskFeed& feed) : store_(store), feed_(feed) {}

  // A store that hangs counts as down. That must be reported before the scraper gives up.
  void AddTo(Metrics::Levels& levels);

 private:
  absl::StatusOr<Metrics::Levels> Ask();

  Store& store_;
  TaskFeed& feed_;
  absl::Mutex mutex_;
  // Scrapes share a question that is still open.
  std::shared_future<absl::StatusOr<Metrics::Levels>> answer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
