#pragma once

#include <thread>

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include "server/ipc/descriptor.h"

namespace census {

// SIGINT, SIGTERM and SIGHUP. Create it before any thread starts, so that all inherit its mask.
class StopSignals {
 public:
  // With `or_end_of_input`, the end of standard input counts as one.
  // The process exits `exit_timeout` after the first, whatever it is doing then, starting included.
  // The store survives that as it does a crash.
  StopSignals(bool or_end_of_input, absl::Duration exit_timeout);

  // Returns whether `count` of them have come, at the latest after `patience`.
  bool Await(int count, absl::Duration patience = absl::InfiniteDuration()) const;

 private:
  void Listen(const std::stop_token& stop, bool or_end_of_input, absl::Duration exit_timeout);

  Descriptor signals_;
  mutable absl::Mutex mutex_;
  int count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::jthread thread_;
};

}  // namespace census
