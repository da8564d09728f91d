#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include <absl/time/time.h>

#include "census/v1/census.pb.h"
#include "server/core/stages.h"

namespace census {

// What /metrics shows. docs/reference/api.md lists the series. Thread-safe.
class Metrics {
 public:
  // Submitted code chooses bucket keys, so only this many become label values. The rest are
  // "other".
  static constexpr size_t kMaxBucketLabels = 32;

  struct Totals {
    int64_t members;
    int64_t clusters;
    int64_t families;
  };

  // The values that are read when a scrape comes, rather than counted as things happen.
  struct Levels {
    size_t waiting_scans = 0;
    size_t waiting_fits = 0;
    std::map<std::string, size_t> waiting_by_bucket;
    // Of all those.
    size_t waiting_for_gpus = 0;
    int workers = 0;
    int busy_workers = 0;
    // Those that can't take a job now.
    int unready_workers = 0;
    bool is_store_up = true;
    // Only on the server that speaks for the store.
    std::optional<Totals> totals;

    size_t WaitingJobs() const;
  };

  Metrics();
  ~Metrics();

  void CountSubmission();
  void CountJob(v1::Outcome outcome);
  void CountWorkerRestart();
  void CountTakeover();
  void CountLateAnswer();
  // A cause is "full_disk", "store" or "other".
  void CountFault(const std::string& cause);
  void CountRpc(const std::string& method, const std::string& code);
  // A step is "scan", "fit" or "run".
  void CountCacheHit(const std::string& step);
  void ObserveWait(const std::string& step, absl::Duration time);
  void ObserveRun(const std::string& step, absl::Duration time);

  void CountStage(const Stage& stage, absl::Duration time);
  // Of reused children.
  void CountReplacements(const std::string& reason, int count);
  void AddGpu(int index);
  // `worker` tells apart those that share the GPU.
  void ObserveGpu(int index, const void* worker, double busy_seconds, int64_t memory_bytes);

  int JobsInLastMinute();

  // In Prometheus's text format.
  std::string Render(const Levels& levels);

 private:
  struct Series;
  std::unique_ptr<Series> series_;
};

}  // namespace census
