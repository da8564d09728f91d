#include "server/scheduler/shared_task_feed.h"

#include <algorithm>
#include <array>
#include <set>

#include <absl/cleanup/cleanup.h>

#include "server/core/result.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// A queue this long is slow to count, so its depth is kept for a while.
constexpr size_t kLongQueue = 1000;
constexpr absl::Duration kDepthLifetime = absl::Seconds(1);
// Sooner than its lease ends, a silent replica stops speaking for the store.
constexpr absl::Duration kSpeakersSilence = absl::Seconds(5);

// What a caller can count on, whichever of the two gets a job.
void Merge(const v1::GetServerInfoResponse& more, v1::GetServerInfoResponse& all) {
  if (more.worker_count() == 0) return;
  if (all.worker_count() == 0) {
    all = more;
    return;
  }
  all.set_worker_count(all.worker_count() + more.worker_count());
  if (more.device() == v1::DEVICE_CUDA) all.set_device(v1::DEVICE_CUDA);
  if (more.isolation() == v1::ISOLATION_REUSE) all.set_isolation(v1::ISOLATION_REUSE);
  all.set_job_memory_mib(std::min(all.job_memory_mib(), more.job_memory_mib()));
  if (more.default_timeout().seconds() < all.default_timeout().seconds())
    *all.mutable_default_timeout() = more.default_timeout();
  for (const v1::Profile& profile : more.profiles()) {
    if (std::ranges::count(all.profiles(), ProfileKey(profile), ProfileKey) == 0)
      *all.add_profiles() = profile;
  }
  for (const std::string& gap : more.sandbox_gaps()) {
    if (std::ranges::count(all.sandbox_gaps(), gap) == 0) all.add_sandbox_gaps(gap);
  }
  for (std::string& guard : std::exchange(*all.mutable_sandbox(), {})) {
    if (std::ranges::count(more.sandbox(), guard) > 0) all.add_sandbox(std::move(guard));
  }
}

absl::StatusOr<std::set<v1::Device>> DevicesAtWork(Store& store) {
  ASSIGN_OR_RETURN(const auto replicas, store.replicas().List());
  std::set<v1::Device> devices;
  for (const Replicas::Entry& replica : replicas) {
    if (replica.state.info().worker_count() > 0 && !replica.state.is_unready())
      devices.insert(replica.state.info().device());
  }
  return devices;
}

absl::Status CheckWorkers(Store& store, bool needs_gpu) {
  ASSIGN_OR_RETURN(const std::set<v1::Device> devices, DevicesAtWork(store));
  if (devices.empty()) return absl::UnavailableError("no replica has workers");
  if (needs_gpu && !devices.contains(v1::DEVICE_CUDA))
    return absl::UnavailableError("no replica has a GPU any more");
  return absl::OkStatus();
}

bool LackedAGpu(const wire::AwaitedAnswer& answer) {
  return std::ranges::any_of(std::array{&answer.diff().a(), &answer.diff().b(), &answer.member(),
                                        &answer.recorded().member()},
                             [](const v1::Member* member) {
                               return GpuUseWantedBy(*member) != wire::GPU_USE_UNSPECIFIED &&
                                      member->profile().device() == "cpu";
                             });
}

}  // namespace

SharedTaskFeed::SharedTaskFeed(Options options, Store& store, Backlog& backlog, Metrics& metrics,
                               Gauge gauge)
    : options_(options),
      store_(store),
      backlog_(backlog),
      metrics_(metrics),
      gauge_(std::move(gauge)),
      claimer_(store, backlog, metrics, options.lease, [this] { return State(); }) {}

absl::Status SharedTaskFeed::Start(const v1::GetServerInfoResponse& own) {
  own_ = own;
  return claimer_.Start();
}

wire::ReplicaState SharedTaskFeed::State() {
  const Metrics::Levels levels = gauge_();
  wire::ReplicaState state;
  *state.mutable_info() = own_;
  state.set_serves_metrics(options_.serves_metrics);
  state.set_is_unready(levels.workers > 0 && levels.unready_workers == levels.workers);
  state.set_busy_workers(levels.busy_workers);
  state.set_waiting_scans(static_cast<int64_t>(levels.waiting_scans));
  state.set_waiting_jobs(static_cast<int64_t>(levels.WaitingJobs()));
  state.set_jobs_in_last_minute(metrics_.JobsInLastMinute());
  return state;
}

absl::StatusOr<Tasks::Depth> SharedTaskFeed::Depth() {
  const absl::MutexLock lock(mutex_);
  if (absl::Now() < depth_holds_until_) return depth_;
  ASSIGN_OR_RETURN(depth_, store_.tasks().Count());
  if (depth_.all.jobs >= kLongQueue) depth_holds_until_ = absl::Now() + kDepthLifetime;
  return depth_;
}

absl::Status SharedTaskFeed::CheckRoom() {
  ASSIGN_OR_RETURN(const Tasks::Depth depth, Depth());
  return backlog_.CheckRoom(depth.all.scans, depth.all.jobs);
}

absl::StatusOr<bool> SharedTaskFeed::MustScansWait() {
  ASSIGN_OR_RETURN(const Tasks::Depth depth, Depth());
  return depth.all.jobs >= options_.max_jobs;
}

absl::StatusOr<wire::AwaitedAnswer> SharedTaskFeed::Delegate(wire::AwaitedRequest awaited,
                                                             Interrupted interrupted) {
  ASSIGN_OR_RETURN(wire::AwaitedAnswer answer, Ask(awaited, /*needs_gpu=*/false, interrupted));
  if (!LackedAGpu(answer)) return answer;
  // So that the answer doesn't depend on who claims it.
  ASSIGN_OR_RETURN(const bool has_gpu, HasGpuAtWork());
  return has_gpu ? Ask(awaited, /*needs_gpu=*/true, interrupted) : answer;
}

absl::StatusOr<bool> SharedTaskFeed::HasGpuAtWork() {
  ASSIGN_OR_RETURN(const std::set<v1::Device> devices, DevicesAtWork(store_));
  return devices.contains(v1::DEVICE_CUDA);
}

absl::StatusOr<bool> SharedTaskFeed::HandToGpu(int64_t job_id) {
  ASSIGN_OR_RETURN(const bool has_gpu, HasGpuAtWork());
  if (has_gpu) RETURN_IF_ERROR(store_.tasks().HandToGpu(job_id));
  return has_gpu;
}

absl::StatusOr<wire::AwaitedAnswer> SharedTaskFeed::Ask(const wire::AwaitedRequest& awaited,
                                                        bool needs_gpu, Interrupted interrupted) {
  RETURN_IF_ERROR(CheckWorkers(store_, needs_gpu));
  ASSIGN_OR_RETURN(const int64_t id, store_.awaited_requests().Ask(awaited, needs_gpu));
  const absl::Cleanup erase = [&] { store_.awaited_requests().Erase(id).IgnoreError(); };
  while (true) {
    const Notifier::Mark mark = store_.notifier().Listen(AwaitedRequests::TopicOf(id));
    ASSIGN_OR_RETURN(std::optional<wire::AwaitedAnswer> answer,
                     store_.awaited_requests().FindAnswer(id));
    if (answer && !answer->has_error()) return *std::move(answer);
    if (answer) {
      return absl::Status(static_cast<absl::StatusCode>(answer->error().code()),
                          answer->error().message());
    }
    RETURN_IF_ERROR(CheckWorkers(store_, needs_gpu));
    RETURN_IF_ERROR(store_.notifier().AwaitFor(mark, interrupted));
  }
}

absl::StatusOr<v1::GetServerInfoResponse> SharedTaskFeed::DescribeWorkers() {
  ASSIGN_OR_RETURN(const auto replicas, store_.replicas().List());
  v1::GetServerInfoResponse all = own_;
  for (const Replicas::Entry& replica : replicas) {
    if (!replica.is_this) Merge(replica.state.info(), all);
  }
  return all;
}

absl::StatusOr<TaskFeed::Activity> SharedTaskFeed::GetActivity() {
  ASSIGN_OR_RETURN(const Tasks::Depth depth, Depth());
  ASSIGN_OR_RETURN(const auto replicas, store_.replicas().List());
  Activity activity{.waiting_submissions = depth.unclaimed.scans,
                    .waiting_jobs = depth.unclaimed.jobs};
  for (const Replicas::Entry& replica : replicas) {
    const wire::ReplicaState state = replica.is_this ? State() : replica.state;
    activity.waiting_submissions += state.waiting_scans();
    activity.waiting_jobs += state.waiting_jobs();
    activity.workers += state.info().worker_count();
    activity.busy_workers += state.busy_workers();
    activity.jobs_in_last_minute += state.jobs_in_last_minute();
  }
  return activity;
}

absl::StatusOr<bool> SharedTaskFeed::SpeakForStore(Metrics::Levels& levels) {
  ASSIGN_OR_RETURN(const auto replicas, store_.replicas().List());
  const auto speaker = std::ranges::find_if(replicas, [](const Replicas::Entry& replica) {
    return replica.state.serves_metrics() && replica.silent_for < kSpeakersSilence;
  });
  if (speaker == replicas.end() || !speaker->is_this) return false;
  ASSIGN_OR_RETURN(const Tasks::Depth depth, Depth());
  levels.waiting_scans += depth.unclaimed.scans;
  levels.waiting_fits += depth.unclaimed.jobs;
  levels.waiting_for_gpus = depth.unclaimed_for_gpus;
  return true;
}

}  // namespace census
