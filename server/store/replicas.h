#pragma once

#include <vector>

#include <absl/time/time.h>

#include "census/internal/v1/replica.pb.h"
#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// What the replicas tell each other, for server info, pages and metrics. No task's safety depends
// on it. Requires PostgreSQL. Thread-safe.
class Replicas {
 public:
  struct Entry {
    bool is_this = false;
    absl::Duration silent_for;
    wire::ReplicaState state;
  };

  Replicas(Database& database, int64_t replica_id) : database_(database), replica_id_(replica_id) {}

  // Also forgets the replicas whose leases have ended, with the awaited requests that they asked
  // for.
  absl::Status Announce(const wire::ReplicaState& state, absl::Duration lease);
  absl::Status Leave();

  // Those whose leases run, oldest first.
  absl::StatusOr<std::vector<Entry>> List();

 private:
  Database& database_;
  const int64_t replica_id_;
};

}  // namespace census
