#include "server/store/events.h"

#include <absl/strings/str_cat.h>

namespace census {
namespace {

// What a stalled watcher holds in memory, give or take one event.
constexpr size_t kBatchBytes = 128 * size_t{1024};

}  // namespace

std::string Events::SubmissionTopic(std::string_view id) { return absl::StrCat("submission/", id); }

std::string Events::CensusTopic(std::string_view name) { return absl::StrCat("census/", name); }

void Events::Append(Transaction& sql, std::string_view topic,
                    const google::protobuf::MessageLite& event) {
  if (!sql.Holds(topic)) Abort(absl::InternalError("store: an event without its topic's lock"));
  sql.Execute("INSERT INTO events (topic, event) VALUES (?, ?)", topic, event);
  sql.Notify(topic);
}

int64_t Events::LastCursor(Transaction& sql, std::string_view topic) {
  return sql.Integer("SELECT max(cursor) FROM events WHERE topic = ?", topic);
}

absl::StatusOr<std::vector<Events::Event>> Events::After(std::string_view topic, int64_t cursor) {
  return database_.Read([&](Transaction& sql) {
    std::vector<Event> found;
    size_t bytes = 0;
    for (Rows rows = sql.Query("SELECT cursor, event FROM events WHERE topic = ? AND cursor > ? "
                               "ORDER BY cursor LIMIT 64",
                               topic, cursor);
         bytes < kBatchBytes && rows.Next();) {
      found.push_back({.cursor = rows.Integer(0), .message = rows.Text(1)});
      bytes += found.back().message.size();
    }
    return found;
  });
}

}  // namespace census
