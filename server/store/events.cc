#include "server/store/events.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

namespace census {
namespace {

// What a stalled watcher holds in memory, give or take one event.
constexpr size_t kBatchBytes = 128 * size_t{1024};

}  // namespace

std::string Events::SubmissionTopic(std::string_view id) { return absl::StrCat("submission/", id); }

std::string Events::CensusTopic(std::string_view name) { return absl::StrCat("census/", name); }

void Events::Append(Transaction& sql, std::string_view topic,
                    const google::protobuf::MessageLite& event) {
  sql.Execute("INSERT INTO events (topic, event) VALUES (?, ?)", topic, event);
  // Waking readers before the commit is safe: their transactions queue behind this one.
  const absl::MutexLock lock(mutex_);
  ++AppendedTo(topic);
}

absl::StatusOr<std::vector<Events::Event>> Events::After(std::string_view topic, int64_t cursor,
                                                         absl::Duration patience) {
  const absl::Time deadline = absl::Now() + patience;
  while (true) {
    int64_t seen = 0;
    auto events = database_.Read([&](Transaction& sql) {
      std::vector<Event> found;
      size_t bytes = 0;
      for (Rows rows = sql.Query("SELECT cursor, event FROM events WHERE topic = ? AND cursor > ? "
                                 "ORDER BY cursor LIMIT 256",
                                 topic, cursor);
           bytes < kBatchBytes && rows.Next();) {
        found.push_back({.cursor = rows.Integer(0), .message = rows.Text(1)});
        bytes += found.back().message.size();
      }
      const absl::MutexLock lock(mutex_);
      seen = AppendedTo(topic);
      return found;
    });
    if (!events.ok() || !events->empty() || absl::Now() >= deadline) return events;

    const auto more = [&]()
                          ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return AppendedTo(topic) != seen; };
    const absl::MutexLock lock(mutex_);
    if (!mutex_.AwaitWithDeadline(absl::Condition(&more), deadline)) return events;
  }
}

}  // namespace census
