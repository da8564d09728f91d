#pragma once

#include <string>
#include <vector>

#include "server/store/sql/database.h"

namespace census {

// The log behind the streams. An event is appended in the transaction that causes it, which holds
// the lock of its topic. So within a topic cursors rise in commit order, and a reader that resumes
// from one misses and repeats nothing. Across topics they don't. Thread-safe.
class Events {
 public:
  struct Event {
    int64_t cursor;
    std::string message;
  };

  // Each is also the name of a lock, and the topic that its events notify.
  static std::string SubmissionTopic(std::string_view id);
  static std::string CensusTopic(std::string_view name);

  static void Append(Transaction& sql, std::string_view topic,
                     const google::protobuf::MessageLite& event);
  static int64_t LastCursor(Transaction& sql, std::string_view topic);

  explicit Events(Database& database) : database_(database) {}

  // The next few events after `cursor`, or none yet.
  absl::StatusOr<std::vector<Event>> After(std::string_view topic, int64_t cursor);

 private:
  Database& database_;
};

}  // namespace census
