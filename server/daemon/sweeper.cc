#include "server/daemon/sweeper.h"

#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include "server/core/outage.h"

namespace census {
namespace {

constexpr int kSweepsPerLifetime = 4;

void Sweep(const std::stop_token& stop, UnusedFiles& files, absl::Duration lifetime) {
  absl::Notification stopped;
  const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
  while (!stopped.WaitForNotificationWithTimeout(lifetime / kSweepsPerLifetime)) {
    const auto erased = files.Collect(absl::Now() - lifetime);
    if (erased.ok() && erased->file_count() > 0)
      spdlog::info("erased {} uploads that had expired", erased->file_count());
    // The store tells of its own outages.
    if (!erased.ok() && !IsOutage(erased.status()))
      spdlog::warn("cannot erase expired uploads: {}", erased.status().message());
  }
}

}  // namespace

Sweeper::Sweeper(UnusedFiles& files, absl::Duration lifetime)
    : thread_(Sweep, std::ref(files), lifetime) {}

}  // namespace census
