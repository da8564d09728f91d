#include "server/access/quotas.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/core/overload.h"

namespace census {
namespace {

std::string Subject(const Caller& caller) {
  return caller.name.empty() ? "the public" : absl::StrCat("the token '", caller.name, "'");
}

}  // namespace

absl::Status RateLimiter::Take(const Caller& caller, absl::Time now) {
  if (!caller.quota) return absl::OkStatus();
  const int rate = caller.quota->requests_per_minute;
  const absl::MutexLock lock(mutex_);
  absl::Time& refilled_at = refilled_at_[caller.name];
  const absl::Time after_this = std::max(refilled_at, now) + absl::Minutes(1) / rate;
  if (const absl::Duration early = after_this - now - absl::Minutes(1);
      early > absl::ZeroDuration()) {
    return Overloaded(
        absl::StrCat(Subject(caller), " has used its quota of ", rate, " requests a minute"),
        early);
  }
  refilled_at = after_this;
  return absl::OkStatus();
}

absl::StatusOr<Slots::Held> Slots::Take(const Caller& caller) {
  const absl::MutexLock lock(mutex_);
  if (taken_ >= capacity_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server is at its limit of ", capacity_, " ", what_));
  }
  int& own = taken_by_[caller.name];
  if (const int share = std::max(capacity_ / 4, 1); caller.quota && own >= share) {
    return absl::ResourceExhaustedError(
        absl::StrCat(Subject(caller), " is at its limit of ", share, " ", what_));
  }
  ++taken_;
  ++own;
  return Held(this, [name = caller.name](Slots* slots) {
    const absl::MutexLock again(slots->mutex_);
    --slots->taken_;
    --slots->taken_by_[name];
  });
}

}  // namespace census
