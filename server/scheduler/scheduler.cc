#include "server/scheduler/scheduler.h"

#include <set>

#include <spdlog/spdlog.h>

#include "server/core/outage.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/scheduler/lone_task_feed.h"
#include "server/scheduler/pipeline.h"
#include "server/scheduler/shared_task_feed.h"

namespace census {
namespace {

constexpr absl::Duration kIdleCheckInterval = absl::Seconds(1);
constexpr absl::Duration kPauseAfterFault = absl::Seconds(1);
// Each time, the examiner has tried several workers.
constexpr int kFaultsPerTask = 5;
// The size of a submission is unknown until it is scanned, so a quota of jobs can't cover these.
constexpr int kUnscannedPerSubmitter = 100;

v1::GetServerInfoResponse Describe(const Scheduler::Options& options,
                                   const std::vector<std::unique_ptr<Examiner>>& examiners) {
  v1::GetServerInfoResponse info;
  info.mutable_default_timeout()->set_seconds(absl::ToInt64Seconds(options.default_timeout));
  info.set_job_memory_mib(
      static_cast<int>(options.pool.examiner.runner.job_memory_bytes / limits::kMiB));
  if (examiners.empty()) return info;
  const Examiner& first = *examiners.front();
  info.set_worker_count(static_cast<int>(examiners.size()));
  info.set_device(first.gpu() ? v1::DEVICE_CUDA : v1::DEVICE_CPU);
  info.set_isolation(first.reuses() ? v1::ISOLATION_REUSE : v1::ISOLATION_FORK);
  *info.mutable_sandbox() = first.HelloFor(v1::DEVICE_CPU).sandbox();
  *info.mutable_sandbox_gaps() = first.HelloFor(v1::DEVICE_CPU).sandbox_gaps();
  std::set<std::string> profiles;
  for (const v1::Device device : {v1::DEVICE_CUDA, v1::DEVICE_CPU}) {
    for (const auto& examiner : examiners) {
      const v1::Profile profile = examiner->HelloFor(device).profile();
      if (profiles.insert(ProfileKey(profile)).second) *info.add_profiles() = profile;
    }
  }
  return info;
}

std::string CauseOf(const absl::Status& fault) {
  if (IsOutage(fault)) return "store";
  return absl::IsResourceExhausted(fault) ? "full_disk" : "other";
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const Options& options, Store& store,
                                                             Metrics& metrics) {
  auto scheduler = std::make_unique<Scheduler>(options, store, metrics);

  RETURN_IF_ERROR(scheduler->StartWorkers());
  return scheduler;
}

Scheduler::Scheduler(Options options, Store& store, Metrics& metrics)
    : options_(std::move(options)),
      store_(store),
      metrics_(metrics),
      backlog_(options_.backlog),
      feed_(NewTaskFeed()) {}

std::unique_ptr<TaskFeed> Scheduler::NewTaskFeed() {
  const TaskFeed::Gauge gauge = [this] { return Levels(); };
  if (!store_.is_shared()) return std::make_unique<LoneTaskFeed>(store_, backlog_, metrics_, gauge);
  const SharedTaskFeed::Options options = {.lease = options_.lease,
                                           .max_jobs = options_.backlog.max_jobs,
                                           .serves_metrics = options_.serves_metrics};
  return std::make_unique<SharedTaskFeed>(options, store_, backlog_, metrics_, gauge);
}

Scheduler::~Scheduler() {
  Drain();
  for (std::jthread& thread : threads_) thread.request_stop();
}

absl::Status Scheduler::StartWorkers() {
  if (options_.has_workers) {
    PoolOptions wanted = options_.pool;
    // Among replicas, a job's cluster would then depend on which of them takes it.
    wanted.examiner.prefers_gpu = wanted.device.device == v1::DEVICE_CUDA && !store_.is_shared();
    ASSIGN_OR_RETURN(Pool pool, StartPool(wanted, std::bind_front(&Files::Read, &store_.files())));
    if (!pool.no_gpu_reason.empty())
      spdlog::info("running on the CPU, since {}", pool.no_gpu_reason);
    examiners_ = std::move(pool.examiners);
  }
  info_ = Describe(options_, examiners_);
  RETURN_IF_ERROR(feed_->Start(info_));
  for (const std::string& gap : info_.sandbox_gaps()) spdlog::warn("running without {}", gap);
  for (const auto& examiner : examiners_) {
    if (const auto& gpu = examiner->gpu()) metrics_.AddGpu(gpu->index());
    threads_.emplace_back(std::bind_front(&Scheduler::Serve, this), std::ref(*examiner));
  }
  return absl::OkStatus();
}

absl::Status Scheduler::CheckRoom() {
  if (draining_.stop_requested()) return absl::UnavailableError("the server is stopping");
  return feed_->CheckRoom();
}

absl::Status Scheduler::CheckDevice(v1::Device device) {
  if (device != v1::DEVICE_CUDA) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::GetServerInfoResponse workers, DescribeWorkers());
  if (workers.device() == v1::DEVICE_CUDA) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the submission asks for a GPU, and ",
                   store_.is_shared() ? "no replica has one" : "this server runs on the CPU"));
}

absl::Status Scheduler::CheckQuota(const Submitter& submitter) {
  if (!submitter.max_queued_jobs) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Submissions::Load load, store_.submissions().LoadOf(submitter.name));
  const auto used_up = [&](int quota, std::string_view what) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the token '", submitter.name, "' has used its quota of ", quota, what));
  };
  if (load.jobs + load.unscanned >= *submitter.max_queued_jobs)
    return used_up(*submitter.max_queued_jobs, " queued jobs");
  if (load.unscanned >= kUnscannedPerSubmitter)
    return used_up(kUnscannedPerSubmitter, " submissions that wait to be parsed");
  return absl::OkStatus();
}

absl::StatusOr<v1::Submission> Scheduler::Submit(const Submitter& submitter,
                                                 const v1::SubmitRequest& request) {
  const absl::MutexLock lock(intake_mutex_);
  ASSIGN_OR_RETURN(std::optional<v1::Submission> repeat,
                   store_.submissions().FindRepeat(submitter.name, request));
  if (repeat) return *std::move(repeat);
  RETURN_IF_ERROR(CheckDevice(request.device()));
  RETURN_IF_ERROR(CheckRoom());
  RETURN_IF_ERROR(CheckQuota(submitter));
  ASSIGN_OR_RETURN(v1::Submission submission,
                   store_.submissions().Create(submitter.name, request, submitter.max_queued_jobs));
  Enqueue(submission.id(), submitter);
  return submission;
}

absl::Status Scheduler::Enqueue(const std::string& submission_id) {
  ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(submission_id));
  Enqueue(submission_id, {.name = submission.submitter()});
  return absl::OkStatus();
}

void Scheduler::Enqueue(const std::string& submission_id, const Submitter& submitter) {
  metrics_.CountSubmission();
  spdlog::info("submission={} accepted", submission_id);
  feed_->Offer({.submission_id = submission_id,
                .submitter = submitter.name,
                .work = ScanTask{.max_queued_jobs = submitter.max_queued_jobs}});
}

absl::StatusOr<v1::Submission> Scheduler::Cancel(const std::string& submission_id) {
  // The store first: a task that starts after this finds its job gone.
  ASSIGN_OR_RETURN(v1::Submission submission,
                   store_.submissions().End(submission_id, v1::SUBMISSION_STATE_CANCELLED));
  spdlog::info("submission={} asked to cancel", submission_id);
  backlog_.Withdraw(submission_id);
  const absl::MutexLock lock(mutex_);
  for (auto& [_, running] : running_) {
    if (running.submission_id == submission_id) running.stop.request_stop();
  }
  return submission;
}

absl::StatusOr<wire::AwaitedAnswer> Scheduler::Delegate(wire::AwaitedRequest awaited,
                                                        TaskFeed::Interrupted interrupted) {
  RETURN_IF_ERROR(CheckRoom());
  return feed_->Delegate(std::move(awaited), interrupted);
}

Metrics::Levels Scheduler::Levels() const {
  Metrics::Levels levels = backlog_.Levels();
  levels.workers = info_.worker_count();
  const absl::MutexLock lock(mutex_);
  levels.busy_workers = static_cast<int>(running_.size());
  levels.unready_workers = static_cast<int>(unready_.size());
  return levels;
}

Metrics::Levels Scheduler::LevelsToReport() {
  Metrics::Levels levels = Levels();
  store_gauge_.AddTo(levels);
  return levels;
}

bool Scheduler::Prepare(Examiner& examiner) {
  const absl::Status status = examiner.EnsureReady();
  Report(examiner);
  const absl::MutexLock lock(mutex_);
  if (status.ok()) {
    unready_.erase(&examiner);
    return true;
  }
  if (unready_.insert(&examiner).second)
    spdlog::error("a worker can't take jobs: {}", status.message());
  // A lone server tries all the same, so that submitters hear of a lasting fault.
  if (!store_.is_shared()) return true;
  metrics_.CountFault(CauseOf(status));
  return false;
}

void Scheduler::Serve(const std::stop_token& shutdown, Examiner& examiner) {
  while (!draining_.stop_requested()) {
    if (!Prepare(examiner)) {
      absl::SleepFor(kPauseAfterFault);
      continue;
    }
    std::optional<Task> task = backlog_.Pop(draining_.get_token(), kIdleCheckInterval);
    while (task && !draining_.stop_requested()) task = Perform(*task, shutdown, examiner);
  }
}

void Scheduler::Report(Examiner& examiner) {
  const Usage usage = examiner.TakeUsage();
  for (int i = 0; i < usage.worker_restarts; ++i) {
    spdlog::warn("replaced a dead worker");
    metrics_.CountWorkerRestart();
  }
  for (const auto& [reason, count] : usage.replacements) metrics_.CountReplacements(reason, count);
  for (const auto& [stage, time] : usage.stages) metrics_.CountStage(stage, time);
  if (const auto& gpu = examiner.gpu(); gpu && usage.gpu_memory_bytes) {
    metrics_.ObserveGpu(gpu->index(), &examiner, usage.gpu_seconds, *usage.gpu_memory_bytes);
  }
}

std::optional<Task> Scheduler::Perform(const Task& task, const std::stop_token& shutdown,
                                       Examiner& examiner) {
  if (task.wanted.stop_requested()) return std::nullopt;
  // Only takeovers bring it this far. It may be what ends those replicas.
  if (task.faults >= kFaultsPerTask && !task.is_awaited()) {
    Recover(task, absl::InternalError("too many replicas went silent while they worked on it"));
    return std::nullopt;
  }
  std::stop_source stop;
  const std::stop_callback on_shutdown(shutdown, [&] { stop.request_stop(); });
  const std::stop_callback on_loss(task.wanted.get_token(), [&] { stop.request_stop(); });
  {
    const absl::MutexLock lock(mutex_);
    running_[&examiner] = {.submission_id = task.submission_id, .stop = stop};
  }
  auto next =
      Pipeline(store_, *feed_, backlog_, metrics_, examiner,
               {.default_timeout = options_.default_timeout, .workers = info_.worker_count()})
          .Advance(task, stop.get_token());
  {
    const absl::MutexLock lock(mutex_);
    running_.erase(&examiner);
  }
  if (next.ok()) return *std::move(next);
  if (!stop.stop_requested()) Recover(task, next.status());
  return std::nullopt;
}

// A fault of the service is never recorded as an implementation's outcome.
void Scheduler::Recover(Task task, const absl::Status& fault) {
  const bool is_deleted =
      !task.is_awaited() && absl::IsNotFound(store_.submissions().Get(task.submission_id).status());
  if (is_deleted) return;
  const bool is_past_a_limit = absl::IsOutOfRange(fault);
  if (!is_past_a_limit) metrics_.CountFault(CauseOf(fault));
  // For however long it takes, or for as long as the awaited request's caller waits.
  const bool is_waited_out =
      IsOutage(fault) || absl::IsResourceExhausted(fault) || task.is_awaited();
  if (is_past_a_limit || (!is_waited_out && ++task.faults >= kFaultsPerTask)) {
    spdlog::error("submission={} failed: {}", task.submission_id, fault.message());
    const absl::Status ended =
        store_.submissions()
            .End(task.submission_id, v1::SUBMISSION_STATE_FAILED, fault.message())
            .status();
    if (ended.ok()) return;
    task.faults = std::min(task.faults, kFaultsPerTask - 1);
  }
  spdlog::warn("submission={} is tried again: {}", task.submission_id, fault.message());
  absl::SleepFor(kPauseAfterFault);
  backlog_.Push(std::move(task));
}

}  // namespace census
