#include "server/store/awaited_requests.h"

#include <absl/strings/str_cat.h>

#include "server/store/tasks.h"

namespace census {

std::string AwaitedRequests::TopicOf(int64_t task_id) { return absl::StrCat("errand/", task_id); }

absl::StatusOr<int64_t> AwaitedRequests::Ask(const wire::AwaitedRequest& awaited, bool needs_gpu) {
  return database_.WriteAlongside([&](Transaction& sql) {
    sql.Notify(Tasks::kTopic);
    return sql.Integer(
        "INSERT INTO tasks (asker, errand, submitter, needs_gpu, turn) "
        "VALUES (?, ?, ?, ?, ?) RETURNING id",
        replica_id_, awaited, awaited.submitter(), needs_gpu,
        Tasks::NextTurn(sql, awaited.submitter(), needs_gpu));
  });
}

absl::StatusOr<std::optional<wire::AwaitedAnswer>> AwaitedRequests::FindAnswer(int64_t task_id) {
  return database_.Read([&](Transaction& sql) -> std::optional<wire::AwaitedAnswer> {
    Rows rows = sql.Query("SELECT answer FROM tasks WHERE id = ?", task_id);
    if (!rows.Next()) Abort(absl::UnavailableError("the server lost touch with its store"));
    if (rows.IsNull(0)) return std::nullopt;
    return rows.Parse<wire::AwaitedAnswer>(0);
  });
}

absl::Status AwaitedRequests::Erase(int64_t task_id) {
  return database_.WriteAlongside(
      [&](Transaction& sql) { sql.Execute("DELETE FROM tasks WHERE id = ?", task_id); });
}

absl::StatusOr<std::optional<wire::AwaitedRequest>> AwaitedRequests::Find(int64_t task_id) {
  return database_.Read([&](Transaction& sql) {
    return sql.Find<wire::AwaitedRequest>(
        "SELECT errand FROM tasks WHERE id = ? AND answer IS NULL", task_id);
  });
}

absl::Status AwaitedRequests::Answer(int64_t task_id, const wire::AwaitedAnswer& answer) {
  return database_.WriteAlongside([&](Transaction& sql) {
    // No replica has the id 0, so none claims it again or renews its lease.
    sql.Execute(
        "UPDATE tasks SET answer = ?1, errand = NULL, holder = 0, lease_end = 'infinity' "
        "WHERE id = ?2 AND holder = ?3",
        answer, task_id, replica_id_);
    sql.Notify(TopicOf(task_id));
  });
}

}  // namespace census
