#pragma once

#include <array>
#include <string>
#include <vector>

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include "server/store/database.h"

namespace census {

// The log behind the streams. An event is appended in the transaction that causes it, and cursors
// rise in commit order, so a reader that resumes from one misses and repeats nothing. Thread-safe.
class Events {
 public:
  struct Event {
    int64_t cursor;
    std::string message;
  };

  static std::string SubmissionTopic(std::string_view id);
  static std::string CensusTopic(std::string_view name);

  explicit Events(Database& database) : database_(database) {}

  void Append(Transaction& sql, std::string_view topic, const google::protobuf::MessageLite& event);

  // The next few events after `cursor`. If there are none, waits up to `patience` for some.
  absl::StatusOr<std::vector<Event>> After(std::string_view topic, int64_t cursor,
                                           absl::Duration patience);

 private:
  int64_t& AppendedTo(std::string_view topic) ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return appended_.at(std::hash<std::string_view>()(topic) % appended_.size());
  }

  Database& database_;
  absl::Mutex mutex_;
  // Counts by a hash of the topic, so that an event wakes few readers of other topics.
  std::array<int64_t, 1024> appended_ ABSL_GUARDED_BY(mutex_) = {};
};

}  // namespace census
