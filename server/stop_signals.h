#pragma once

#include <absl/time/time.h>

#include "server/ipc/descriptor.h"

namespace census {

// SIGINT, SIGTERM and SIGHUP. Create it before any thread starts, so that all inherit its mask.
class StopSignals {
 public:
  // With `or_end_of_input`, the end of standard input counts as one.
  explicit StopSignals(bool or_end_of_input);

  // Takes the next one, and returns false if none came in time.
  bool Await(absl::Duration patience = absl::InfiniteDuration()) const;

 private:
  Descriptor signals_;
  bool or_end_of_input_;
};

// Ends the process after this long, whatever it is doing. The store survives that as it does a
// crash.
void ExitAfter(absl::Duration time);

}  // namespace census
