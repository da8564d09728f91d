// The one place that decides whether a step is tried again on its worker.

#pragma once

#include <cstdint>

namespace census {

// How one attempt at a step ended. With nothing set, its child said all that was wanted.
struct Ending {
  // The worker died or hung.
  bool worker_failed = false;
  // It failed in a reused child, so an earlier job may be to blame.
  bool is_tainted = false;
  // It ended as it would if an operator or the kernel had killed it.
  bool was_killed = false;
  // It ended in a group of probes that the others can do without.
  bool lost_probes = false;
};

enum class Recovery : uint8_t {
  // The attempt stands, whether it failed or not.
  kNone,
  kNewWorker,
  kNewChild,
  // A new child takes the groups of probes that come after the lost one.
  kRemainingProbes,
};

// Counts the failures of one step.
class Attempts {
 public:
  static constexpr int kMost = 3;

  // Each kind of failure is retried until it has happened kMost times. A tainted attempt doesn't
  // count, since the next child is fresh.
  Recovery Decide(const Ending& ending) {
    if (ending.worker_failed) return ++failures_ < kMost ? Recovery::kNewWorker : Recovery::kNone;
    failures_ = 0;
    if (ending.is_tainted || (ending.was_killed && ++kills_ < kMost)) return Recovery::kNewChild;
    kills_ = 0;
    return ending.lost_probes && ++losses_ < kMost ? Recovery::kRemainingProbes : Recovery::kNone;
  }

 private:
  int failures_ = 0;
  int kills_ = 0;
  int losses_ = 0;
};

}  // namespace census
