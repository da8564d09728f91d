#pragma once

#include <thread>

#include <absl/time/time.h>

#include "server/store/unused_files.h"

namespace census {

// Erases uploads once they have gone unused for their lifetime, until it is destroyed.
class Sweeper {
 public:
  Sweeper(UnusedFiles& files, absl::Duration lifetime);

 private:
  std::jthread thread_;
};

}  // namespace census
