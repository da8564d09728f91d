#include "server/store/sql/notifier.h"

#include <absl/time/clock.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

// How soon a wait notices that its caller has gone or the server is stopping.
constexpr absl::Duration kCallerCheckInterval = absl::Milliseconds(200);
constexpr absl::Duration kLongestWait = absl::Seconds(5);

}  // namespace

Notifier::Mark Notifier::Listen(std::string_view name) const {
  const size_t stripe = StripeOf(name);
  const absl::MutexLock lock(mutex_);
  return {.stripe = stripe, .count = counts_.at(stripe)};
}

bool Notifier::Await(Mark mark, absl::Duration patience, const std::stop_token& stop) const {
  // Unlocking makes the mutex look at its waiters' conditions again.
  const std::stop_callback wake(stop, [this] { const absl::MutexLock lock(mutex_); });
  const auto was_notified = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return counts_.at(mark.stripe) != mark.count;
  };
  const auto is_over = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return was_notified() || stop.stop_requested();
  };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&is_over), patience);
  return was_notified();
}

absl::Status Notifier::AwaitFor(Mark mark, absl::FunctionRef<absl::Status()> interrupted) const {
  const absl::Time deadline = absl::Now() + kLongestWait;
  while (!Await(mark, kCallerCheckInterval) && absl::Now() < deadline)
    RETURN_IF_ERROR(interrupted());
  return interrupted();
}

void Notifier::Notify(const Stripes& stripes) {
  if (stripes.none()) return;
  const absl::MutexLock lock(mutex_);
  for (size_t stripe = 0; stripe < kStripeCount; ++stripe) {
    if (stripes.test(stripe)) ++counts_.at(stripe);
  }
}

}  // namespace census
