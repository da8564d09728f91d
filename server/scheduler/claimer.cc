#include "server/scheduler/claimer.h"

#include <absl/container/flat_hash_set.h>
#include <spdlog/spdlog.h>

#include "server/core/outage.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// Also how soon a cancellation, or the end of another replica's lease, is noticed.
constexpr absl::Duration kRenewalInterval = absl::Seconds(1);

// The store tells of its own outages.
void LogFailure(const absl::Status& status) {
  if (!status.ok() && !IsOutage(status)) spdlog::error("leases: {}", status.message());
}

}  // namespace

absl::Status Claimer::Start() {
  const wire::ReplicaState state = state_();
  RETURN_IF_ERROR(store_.replicas().Announce(state, lease_));
  thread_ =
      std::jthread(std::bind_front(&Claimer::Run, this), state.info().device() == v1::DEVICE_CUDA);
  return absl::OkStatus();
}

Claimer::~Claimer() {
  if (!thread_.joinable()) return;
  thread_.request_stop();
  thread_.join();
  LogFailure(store_.tasks().Release());
  LogFailure(store_.replicas().Leave());
}

void Claimer::Run(const std::stop_token& stop, bool has_gpu) {
  while (!stop.stop_requested()) {
    const absl::Time renewal = absl::Now() + std::min(kRenewalInterval, lease_ / 3);
    while (!stop.stop_requested() && absl::Now() < renewal) {
      const int idle = backlog_.AwaitIdleWorkers(stop, renewal - absl::Now());
      const Notifier::Mark mark = store_.notifier().Listen(Tasks::kTopic);
      if (idle > 0 && !Claim(idle, has_gpu))
        store_.notifier().Await(mark, renewal - absl::Now(), stop);
    }
    LogFailure(Renew());
  }
}

bool Claimer::Claim(int count, bool has_gpu) {
  const auto leases = store_.tasks().Claim(count, has_gpu, lease_);
  LogFailure(leases.status());
  if (!leases.ok()) return false;
  for (const Tasks::Lease& lease : *leases) {
    if (lease.takeovers > 0) {
      spdlog::warn("submission={} job={} taken over", lease.submission_id, lease.job_id);
      metrics_.CountTakeover();
    }
    Queue(lease);
  }
  return std::ssize(*leases) == count;
}

// The store's list is the truth. It also has what a claim took whose reply was lost.
absl::Status Claimer::Renew() {
  const wire::ReplicaState state = state_();
  if (state.is_unready() && !held_.empty()) RETURN_IF_ERROR(store_.tasks().Release());
  ASSIGN_OR_RETURN(const auto leases, store_.tasks().Renew(lease_));
  absl::flat_hash_set<int64_t> kept;
  for (const Tasks::Lease& lease : leases) {
    kept.insert(lease.task_id);
    const auto known = held_.find(lease.task_id);
    if (known == held_.end() || known->second.stop_requested()) Queue(lease);
  }
  for (auto& [task_id, wanted] : held_) {
    if (!kept.contains(task_id)) wanted.request_stop();
  }
  absl::erase_if(held_, [](const auto& entry) { return entry.second.stop_requested(); });
  return store_.replicas().Announce(state, lease_);
}

void Claimer::Queue(const Tasks::Lease& lease) {
  std::stop_source& wanted = held_[lease.task_id];
  // It may be here from an earlier claim.
  std::exchange(wanted, std::stop_source()).request_stop();
  Task task{.submission_id = lease.submission_id,
            .submitter = lease.submitter,
            .work = ScanTask{.max_queued_jobs = lease.max_queued_jobs},
            .wanted = wanted,
            .faults = lease.takeovers,
            .queued_at = absl::Now() - lease.waited};
  if (lease.job_id != 0) task.work = JobTask{.id = lease.job_id};
  if (lease.submission_id.empty())
    task.work = Task::Awaited(std::bind_front(&Claimer::Answer, this, lease.task_id));
  backlog_.Push(std::move(task));
}

absl::Status Claimer::Answer(int64_t task_id, Task::Answerer answerer) {
  ASSIGN_OR_RETURN(const std::optional<wire::AwaitedRequest> awaited,
                   store_.awaited_requests().Find(task_id));
  if (!awaited) return absl::OkStatus();
  const absl::StatusOr<wire::AwaitedAnswer> answer = answerer(*awaited);
  if (answer.ok()) return store_.awaited_requests().Answer(task_id, *answer);
  if (absl::IsCancelled(answer.status()) || IsOutage(answer.status())) return answer.status();
  wire::AwaitedAnswer failed;
  failed.mutable_error()->set_code(answer.status().raw_code());
  failed.mutable_error()->set_message(answer.status().message());
  return store_.awaited_requests().Answer(task_id, failed);
}

}  // namespace census
