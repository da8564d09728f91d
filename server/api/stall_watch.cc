#include "server/api/stall_watch.h"

#include <absl/time/clock.h>

namespace census {

StallWatch::StallWatch(absl::Duration timeout)
    : timeout_(timeout), thread_(std::bind_front(&StallWatch::Patrol, this)) {}

bool StallWatch::Run(absl::FunctionRef<bool()> transfer, absl::FunctionRef<void()> cancel) {
  const auto entry = [&] {
    const absl::MutexLock lock(mutex_);
    return transfers_.insert(transfers_.end(),
                             {.deadline = absl::Now() + timeout_, .cancel = cancel});
  }();
  const bool done = transfer();
  const absl::MutexLock lock(mutex_);
  transfers_.erase(entry);
  return done;
}

void StallWatch::Patrol(const std::stop_token& stop) {
  // Unlocking makes the mutex look at the condition again.
  const std::stop_callback wake(stop, [this] { const absl::MutexLock lock(mutex_); });
  const auto stopped = [&] { return stop.stop_requested(); };
  const absl::MutexLock lock(mutex_);
  while (!mutex_.AwaitWithTimeout(absl::Condition(&stopped), timeout_ / 4)) {
    for (Transfer& transfer : transfers_) {
      if (absl::Now() < transfer.deadline) continue;
      transfer.cancel();
      transfer.deadline = absl::InfiniteFuture();
    }
  }
}

}  // namespace census
