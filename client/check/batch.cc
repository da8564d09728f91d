#include "client/check/batch.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <iostream>
#include <mutex>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "client/report/progress.h"
#include "proto/support/words.h"

namespace census::client {

void RunBatch(size_t count, int workers, absl::FunctionRef<std::string(size_t)> work) {
  // A large server has other callers too.
  constexpr int kMostAtOnce = 8;
  Progress progress("examining");
  progress.Count(static_cast<int>(count));
  std::atomic<size_t> next = 0;
  std::mutex printing;
  size_t done = 0;
  const auto drain = [&] {
    const absl::Cleanup stop = [&] { next = count; };
    for (size_t index = next++; index < count; index = next++) {
      const std::string line = work(index);
      const std::scoped_lock lock(printing);
      ++done;
      if (!line.empty()) {
        PrintAboveProgress(std::cerr,
                           absl::StrCat("[", done, "/", count, "] ", Printable(line), "\n"));
      }
      progress.Tick();
    }
  };
  std::vector<std::future<void>> threads(std::clamp(workers, 1, kMostAtOnce));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, drain);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace census::client
