#pragma once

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

  // The next events after `cursor`. If there are none, waits up to `patience` for some.
  absl::StatusOr<std::vector<Event>> After(std::string_view topic, int64_t cursor,
                                           absl::Duration patience);

 private:
  Database& database_;
  absl::Mutex mutex_;
  int64_t appended_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace census
