#pragma once

#include <thread>

#include "server/scheduler/scheduler.h"
#include "server/store/store.h"

namespace census {

// Runs the sources again that have results only under an earlier battery, until it is done or
// destroyed. It takes one census at a time, and only while no other submission is unfinished.
class Upgrader {
 public:
  Upgrader(Store& store, Scheduler& scheduler);

 private:
  std::jthread thread_;
};

}  // namespace census
