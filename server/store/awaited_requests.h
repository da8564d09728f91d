#pragma once

#include <optional>
#include <string>

#include "census/internal/v1/awaited.pb.h"
#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// The tasks by which a replica without workers has another run a diff or a match. Requires
// PostgreSQL. Thread-safe.
class AwaitedRequests {
 public:
  // Notified when that one is answered.
  static std::string TopicOf(int64_t task_id);

  AwaitedRequests(Database& database, int64_t replica_id)
      : database_(database), replica_id_(replica_id) {}

  // For the replica that asks. Ask returns the task's id.
  absl::StatusOr<int64_t> Ask(const wire::AwaitedRequest& awaited, bool needs_gpu = false);
  // Nothing while there is none yet. UNAVAILABLE if this replica had been given up for dead.
  absl::StatusOr<std::optional<wire::AwaitedAnswer>> FindAnswer(int64_t task_id);
  absl::Status Erase(int64_t task_id);

  // For the replica that has claimed it. Nothing if it is no longer wanted.
  absl::StatusOr<std::optional<wire::AwaitedRequest>> Find(int64_t task_id);
  absl::Status Answer(int64_t task_id, const wire::AwaitedAnswer& answer);

 private:
  Database& database_;
  const int64_t replica_id_;
};

}  // namespace census
