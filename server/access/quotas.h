// How often callers may call, and how many calls may be open. Both classes refuse with
// RESOURCE_EXHAUSTED, name the limit, and are thread-safe.

#pragma once

#include <memory>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include "server/access/caller.h"

namespace census {

// A caller may use a minute's requests at once, and gets them back evenly.
class RateLimiter {
 public:
  absl::Status Take(const Caller& caller, absl::Time now);

 private:
  absl::Mutex mutex_;
  // By caller, when all that it has used will have come back.
  absl::flat_hash_map<std::string, absl::Time> refilled_at_ ABSL_GUARDED_BY(mutex_);
};

// Open calls of one kind. A caller with a quota gets a quarter of them, so it can't shut others
// out.
class Slots {
 public:
  // Gives its slot back when the last copy is destroyed, which must be before the Slots are.
  using Held = std::shared_ptr<void>;

  // `what` is a plural, such as "watchers".
  Slots(int capacity, std::string what) : capacity_(capacity), what_(std::move(what)) {}

  absl::StatusOr<Held> Take(const Caller& caller);

 private:
  const int capacity_;
  const std::string what_;
  absl::Mutex mutex_;
  int taken_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<std::string, int> taken_by_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
