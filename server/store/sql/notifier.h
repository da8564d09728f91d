#pragma once

#include <array>
#include <stop_token>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include "server/store/sql/stripes.h"

namespace census {

// Wakes those who wait for a change of the store. A notification only says that it is worth
// looking, and one can be lost with a connection, so nobody waits for ever. Thread-safe.
class Notifier {
 public:
  struct Mark {
    size_t stripe;
    int64_t count;
  };

  // Take it before looking, so that no change falls between the look and the wait.
  Mark Listen(std::string_view name) const;

  // Returns whether the topic was notified since `mark`.
  bool Await(Mark mark, absl::Duration patience, const std::stop_token& stop = {}) const;

  // For a caller's sake: returns when it is time to look again, or with what `interrupted` gives.
  absl::Status AwaitFor(Mark mark, absl::FunctionRef<absl::Status()> interrupted) const;

  void Notify(const Stripes& stripes);

 private:
  mutable absl::Mutex mutex_;
  std::array<int64_t, kStripeCount> counts_ ABSL_GUARDED_BY(mutex_) = {};
};

}  // namespace census
