#include "server/store/tasks.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

namespace census {
namespace {

bool HasTasks(const Transaction& sql) { return sql.dialect() == Dialect::kPostgres; }

// Gives the replica ?1 a lease of ?2 milliseconds on the tasks that `selection` picks. Passing over
// locked rows, it waits for nobody.
std::string LeaseStatement(std::string_view selection) {
  return absl::StrCat(
      "UPDATE tasks SET holder = ?1, lease_end = now() + ?2 * interval '1 millisecond', "
      "takeovers = takeovers + CASE WHEN holder != ?1 THEN 1 ELSE 0 END "
      "WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE ",
      selection,
      " FOR UPDATE SKIP LOCKED)) RETURNING id, submission, job, max_queued_jobs, "
      "(extract(epoch FROM now() - queue_time) * 1000)::bigint, takeovers, submitter");
}

std::vector<Tasks::Lease> ReadLeases(Rows rows) {
  std::vector<Tasks::Lease> leases;
  while (rows.Next()) {
    leases.push_back({.task_id = rows.Integer(0),
                      .submission_id = rows.Text(1),
                      .submitter = rows.Text(6),
                      .job_id = rows.Integer(2),
                      .waited = absl::Milliseconds(rows.Integer(4)),
                      .takeovers = static_cast<int>(rows.Integer(5))});
    if (!rows.IsNull(3)) leases.back().max_queued_jobs = static_cast<int>(rows.Integer(3));
  }
  return leases;
}

}  // namespace

int64_t Tasks::NextTurn(Transaction& sql, const std::string& submitter, bool needs_gpu) {
  // Behind the very front, so that a flood of newcomers can't starve the rest.
  return 1 + sql.Integer(
                 "SELECT coalesce("
                 "(SELECT min(turn) FROM tasks WHERE needs_gpu = ?1 AND submitter = ?2 "
                 "AND holder IS NULL), "
                 "(SELECT max(turn) FROM tasks WHERE needs_gpu = ?1 AND submitter = ?2))",
                 needs_gpu, submitter);
}

void Tasks::AddScan(Transaction& sql, const v1::Submission& submission, v1::Device device,
                    std::optional<int> max_queued_jobs) {
  if (!HasTasks(sql)) return;
  // The scan too, since it looks up results by the worker's profile.
  const bool needs_gpu = device == v1::DEVICE_CUDA;
  sql.Execute(
      "INSERT INTO tasks (submission, submitter, max_queued_jobs, needs_gpu, turn) "
      "VALUES (?, ?, nullif(?, 0), ?, ?)",
      submission.id(), submission.submitter(), max_queued_jobs.value_or(0), needs_gpu,
      NextTurn(sql, submission.submitter(), needs_gpu));
  sql.Notify(kTopic);
}

void Tasks::ReplaceScanWithJobs(Transaction& sql, const v1::Submission& submission) {
  if (!HasTasks(sql)) return;
  const bool needs_gpu = sql.Integer("DELETE FROM tasks WHERE submission = ? RETURNING needs_gpu",
                                     submission.id()) != 0;
  sql.Execute(
      "INSERT INTO tasks (submission, submitter, job, needs_gpu, turn) "
      "SELECT ?1, ?2, id, ?3, ?4 + row_number() OVER (ORDER BY id) - 1 FROM jobs "
      "WHERE submission = (SELECT number FROM submissions WHERE id = ?1)",
      submission.id(), submission.submitter(), needs_gpu,
      NextTurn(sql, submission.submitter(), needs_gpu));
  sql.Notify(kTopic);
}

void Tasks::Drop(Transaction& sql, const std::string& submission_id) {
  if (HasTasks(sql)) sql.Execute("DELETE FROM tasks WHERE submission = ?", submission_id);
}

bool Tasks::RemoveJob(Transaction& sql, int64_t job_id) const {
  return !HasTasks(sql) ||
         sql.Execute("DELETE FROM tasks WHERE job = ?1 AND coalesce(holder, ?2) = ?2 RETURNING 1",
                     job_id, replica_id_);
}

absl::StatusOr<std::vector<Tasks::Lease>> Tasks::Claim(int count, bool has_gpu,
                                                       absl::Duration lease) {
  // A task that keeps being taken over may be what ends its holders. A replica holds only one such,
  // so that those which were lost along with it are cleared.
  constexpr std::string_view kSelection =
      "needs_gpu IN (0, ?3) AND submitter >= ?5 AND lease_end < now() "
      "AND holder IS DISTINCT FROM ?1 AND (takeovers < 2 OR id = ("
      "  SELECT min(id) FROM tasks WHERE holder IS NOT NULL AND takeovers >= 2"
      "  AND needs_gpu <= ?3 AND lease_end < now()"
      "  AND NOT EXISTS (SELECT 1 FROM tasks WHERE holder = ?1 AND takeovers > 2))) "
      "ORDER BY needs_gpu DESC, submitter, turn, id LIMIT ?4";
  const absl::MutexLock lock(mutex_);
  std::string& last = last_submitter_;
  return database_.WriteLeases([&](Transaction& sql) {
    std::vector<Lease> leases;
    // The first name after the last one's, and then round again.
    for (const std::string& first : {last + '\1', std::string()}) {
      const int64_t wanted = count - std::ssize(leases);
      if (wanted == 0) break;
      const std::vector<Lease> more =
          ReadLeases(sql.Query(LeaseStatement(kSelection), replica_id_,
                               absl::ToInt64Milliseconds(lease), has_gpu, wanted, first));
      if (!more.empty()) last = std::ranges::max(more, {}, &Lease::submitter).submitter;
      leases.insert(leases.end(), more.begin(), more.end());
    }
    return leases;
  });
}

absl::StatusOr<std::vector<Tasks::Lease>> Tasks::Renew(absl::Duration lease) {
  return database_.WriteLeases([&](Transaction& sql) {
    return ReadLeases(
        sql.Query(LeaseStatement("holder = ?1"), replica_id_, absl::ToInt64Milliseconds(lease)));
  });
}

absl::Status Tasks::Release() {
  return database_.WriteLeases([&](Transaction& sql) {
    sql.Execute(
        "UPDATE tasks SET holder = NULL, lease_end = DEFAULT, takeovers = 0 "
        "WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE holder = ? FOR UPDATE SKIP LOCKED))",
        replica_id_);
    sql.Notify(kTopic);
  });
}

absl::Status Tasks::HandToGpu(int64_t job_id) {
  return database_.WriteLeases([&](Transaction& sql) {
    sql.Execute(
        "UPDATE tasks SET needs_gpu = 1, holder = NULL, lease_end = DEFAULT, takeovers = 0 "
        "WHERE job = ? AND holder = ?",
        job_id, replica_id_);
    sql.Notify(kTopic);
  });
}

absl::StatusOr<Tasks::Depth> Tasks::Count() {
  return database_.Read([](Transaction& sql) {
    Depth depth;
    for (Rows rows = sql.Query("SELECT job IS NULL, lease_end < now(), needs_gpu, count(*) "
                               "FROM tasks GROUP BY 1, 2, 3");
         rows.Next();) {
      const auto kind = rows.Integer(0) != 0 ? &Depth::Count::scans : &Depth::Count::jobs;
      const auto count = static_cast<size_t>(rows.Integer(3));
      depth.all.*kind += count;
      if (rows.Integer(1) == 0) continue;
      depth.unclaimed.*kind += count;
      if (rows.Integer(2) != 0) depth.unclaimed_for_gpus += count;
    }
    return depth;
  });
}

}  // namespace census
