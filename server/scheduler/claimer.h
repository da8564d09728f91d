#pragma once

#include <functional>
#include <stop_token>
#include <thread>

#include <absl/container/flat_hash_map.h>

#include "server/scheduler/backlog.h"
#include "server/store/store.h"

namespace census {

// A replica's thread at the shared queue. It claims a task for each idle worker and none ahead, so
// that no task waits here while a worker idles elsewhere. It renews the leases, and stops the tasks
// that were cancelled or taken over.
class Claimer {
 public:
  // `state` is what to tell the other replicas, each time.
  Claimer(Store& store, Backlog& backlog, Metrics& metrics, absl::Duration lease,
          std::function<wire::ReplicaState()> state)
      : store_(store),
        backlog_(backlog),
        metrics_(metrics),
        lease_(lease),
        state_(std::move(state)) {}
  Claimer(const Claimer&) = delete;
  Claimer& operator=(const Claimer&) = delete;
  // Hands back what it holds. The workers must have ended.
  ~Claimer();

  absl::Status Start();

 private:
  void Run(const std::stop_token& stop, bool has_gpu);
  // Returns whether there were that many.
  bool Claim(int count, bool has_gpu);
  absl::Status Renew();
  void Queue(const Tasks::Lease& lease);
  absl::Status Answer(int64_t task_id, Task::Answerer answerer);

  Store& store_;
  Backlog& backlog_;
  Metrics& metrics_;
  const absl::Duration lease_;
  const std::function<wire::ReplicaState()> state_;
  // By task, with what stops it. Only the thread uses it.
  absl::flat_hash_map<int64_t, std::stop_source> held_;
  std::jthread thread_;
};

}  // namespace census
