#include "server/scheduler/store_gauge.h"

#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr std::chrono::seconds kPatience{4};

bool IsReady(const auto& answer, std::chrono::seconds patience) {
  return answer.wait_for(patience) == std::future_status::ready;
}

}  // namespace

absl::StatusOr<Metrics::Levels> StoreGauge::Ask() {
  Metrics::Levels levels;
  ASSIGN_OR_RETURN(const bool speaks, feed_.SpeakForStore(levels));
  if (!speaks) return levels;
  ASSIGN_OR_RETURN(const Censuses::Totals totals, store_.censuses().Count());
  levels.totals = {
      .members = totals.members, .clusters = totals.clusters, .families = totals.families};
  return levels;
}

void StoreGauge::AddTo(Metrics::Levels& levels) {
  const auto answer = [this] {
    const absl::MutexLock lock(mutex_);
    if (!answer_.valid() || IsReady(answer_, {}))
      answer_ = std::async(std::launch::async, &StoreGauge::Ask, this);
    return answer_;
  }();
  levels.is_store_up = IsReady(answer, kPatience) && answer.get().ok();
  if (!levels.is_store_up) return;
  const Metrics::Levels& stored = *answer.get();
  levels.waiting_scans += stored.waiting_scans;
  levels.waiting_fits += stored.waiting_fits;
  levels.waiting_for_gpus = stored.waiting_for_gpus;
  levels.totals = stored.totals;
}

}  // namespace census
