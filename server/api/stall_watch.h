#pragma once

#include <functional>
#include <list>
#include <thread>

#include <absl/functional/function_ref.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

namespace census {

// Breaks off reads and writes that wait too long for their peer. gRPC's own have no timeout.
// Thread-safe.
class StallWatch {
 public:
  explicit StallWatch(absl::Duration timeout);

  // Returns what `transfer` does. If that takes too long, another thread calls `cancel`, which must
  // make it return.
  bool Run(absl::FunctionRef<bool()> transfer, absl::FunctionRef<void()> cancel);

 private:
  struct Transfer {
    absl::Time deadline;
    absl::FunctionRef<void()> cancel;
  };

  void Patrol(const std::stop_token& stop);

  const absl::Duration timeout_;
  absl::Mutex mutex_;
  std::list<Transfer> transfers_ ABSL_GUARDED_BY(mutex_);
  std::jthread thread_;
};

}  // namespace census
