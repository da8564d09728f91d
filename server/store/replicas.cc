#include "server/store/replicas.h"

namespace census {

absl::Status Replicas::Announce(const wire::ReplicaState& state, absl::Duration lease) {
  return database_.WriteLeases([&](Transaction& sql) {
    sql.Execute(
        "INSERT INTO replicas (id, lease_end, state) "
        "VALUES (?, now() + ? * interval '1 millisecond', ?) ON CONFLICT (id) DO UPDATE "
        "SET update_time = now(), lease_end = excluded.lease_end, state = excluded.state",
        replica_id_, absl::ToInt64Milliseconds(lease), state);
    sql.Execute(
        "DELETE FROM replicas WHERE id = ANY (ARRAY("
        "SELECT id FROM replicas WHERE lease_end < now() FOR UPDATE SKIP LOCKED))");
    // No call lasts a day. Such an awaited request was left behind in an outage.
    sql.Execute(
        "DELETE FROM tasks WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE asker IS NOT NULL "
        "AND (asker NOT IN (SELECT id FROM replicas) OR queue_time < now() - interval '1 day') "
        "FOR UPDATE SKIP LOCKED))");
  });
}

absl::Status Replicas::Leave() {
  return database_.WriteLeases(
      [&](Transaction& sql) { sql.Execute("DELETE FROM replicas WHERE id = ?", replica_id_); });
}

absl::StatusOr<std::vector<Replicas::Entry>> Replicas::List() {
  return database_.Read([&](Transaction& sql) {
    std::vector<Entry> entries;
    for (Rows rows =
             sql.Query("SELECT id, (extract(epoch FROM now() - update_time) * 1000)::bigint, state "
                       "FROM replicas WHERE lease_end >= now() ORDER BY start_time, id");
         rows.Next();) {
      entries.push_back({.is_this = rows.Integer(0) == replica_id_,
                         .silent_for = absl::Milliseconds(rows.Integer(1)),
                         .state = rows.Parse<wire::ReplicaState>(2)});
    }
    return entries;
  });
}

}  // namespace census
