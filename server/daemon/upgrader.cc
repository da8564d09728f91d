#include "server/daemon/upgrader.h"

#include <deque>

#include <absl/synchronization/notification.h>
#include <spdlog/spdlog.h>

#include "server/core/outage.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(500);

// Takes censuses off the list until one needs a rerun, and starts that.
absl::Status StartTheNext(std::deque<v1::CensusEntry>& waiting, Store& store,
                          Scheduler& scheduler) {
  ASSIGN_OR_RETURN(bool is_busy, store.submissions().AnyIsUnfinished());
  for (; !is_busy && !waiting.empty(); waiting.pop_front()) {
    const v1::CensusEntry& census = waiting.front();
    ASSIGN_OR_RETURN(const std::vector<std::string> ids,
                     store.submissions().CreateReruns(census.name(), census.battery()));
    is_busy = !ids.empty();
    if (is_busy)
      spdlog::info("rerunning the census '{}' under this release's battery", census.name());
    for (const std::string& id : ids) RETURN_IF_ERROR(scheduler.Enqueue(id));
  }
  return absl::OkStatus();
}

void Upgrade(const std::stop_token& stop, Store& store, Scheduler& scheduler) {
  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  auto waiting = store.censuses().UnderEarlierBatteries();
  while ((!waiting.ok() || !waiting->empty()) && !stopped.WaitForNotificationWithTimeout(kPause)) {
    if (!waiting.ok()) {
      waiting = store.censuses().UnderEarlierBatteries();
      continue;
    }
    const absl::Status status = StartTheNext(*waiting, store, scheduler);
    // A submission has come in between, or the store tells of its own outage.
    if (status.ok() || absl::IsFailedPrecondition(status) || IsOutage(status)) continue;
    spdlog::warn("cannot rerun the census '{}': {}", waiting->front().name(), status.message());
    waiting->pop_front();
  }
}

}  // namespace

Upgrader::Upgrader(Store& store, Scheduler& scheduler)
    : thread_(Upgrade, std::ref(store), std::ref(scheduler)) {}

}  // namespace census
