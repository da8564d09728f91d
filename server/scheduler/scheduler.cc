#include "server/scheduler/scheduler.h"

#include <future>
#include <set>

#include <spdlog/spdlog.h>

#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/scheduler/pipeline.h"

namespace census {
namespace {

constexpr absl::Duration kIdleCheckInterval = absl::Seconds(1);
constexpr absl::Duration kPauseAfterFault = absl::Seconds(1);
// Each time, the examiner has tried several workers.
constexpr int kFaultsPerTask = 5;
// The size of a submission is unknown until it is scanned, so a quota of jobs can't cover these.
constexpr int kUnscannedPerSubmitter = 100;
constexpr std::chrono::milliseconds kCallerCheckInterval{100};

v1::GetServerInfoResponse Describe(const std::vector<std::unique_ptr<Examiner>>& examiners) {
  const Examiner& first = *examiners.front();
  v1::GetServerInfoResponse info;
  info.set_worker_count(static_cast<int>(examiners.size()));
  info.set_device(first.gpu() ? v1::DEVICE_CUDA : v1::DEVICE_CPU);
  info.set_isolation(first.reuses() ? v1::ISOLATION_REUSE : v1::ISOLATION_FORK);
  *info.mutable_sandbox() = first.HelloFor(v1::DEVICE_CPU).sandbox();
  *info.mutable_sandbox_gaps() = first.HelloFor(v1::DEVICE_CPU).sandbox_gaps();
  std::set<std::string> profiles;
  for (const v1::Device device : {v1::DEVICE_UNSPECIFIED, v1::DEVICE_CPU}) {
    for (const auto& examiner : examiners) {
      const v1::Profile profile = examiner->HelloFor(device).profile();
      if (profiles.insert(ProfileKey(profile)).second) *info.add_profiles() = profile;
    }
  }
  return info;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const Options& options, Store& store,
                                                             Metrics& metrics) {
  auto scheduler = std::make_unique<Scheduler>(options, store, metrics);
  RETURN_IF_ERROR(scheduler->Resume());
  RETURN_IF_ERROR(scheduler->StartWorkers());
  return scheduler;
}

Scheduler::Scheduler(Options options, Store& store, Metrics& metrics)
    : options_(std::move(options)), store_(store), metrics_(metrics), backlog_(options_.backlog) {}

Scheduler::~Scheduler() {
  Drain();
  for (std::jthread& thread : threads_) thread.request_stop();
}

absl::Status Scheduler::Resume() {
  ASSIGN_OR_RETURN(const auto unfinished, store_.submissions().ListUnfinished());
  for (const auto& [submission, jobs] : unfinished) {
    spdlog::info("submission={} resumed", submission.id());
    if (submission.state() == v1::SUBMISSION_STATE_QUEUED) {
      backlog_.Push({.step = Step::kScan, .submission_id = submission.id()});
    }
    for (const int64_t job : jobs) {
      backlog_.Push({.step = Step::kFit, .submission_id = submission.id(), .job_id = job});
    }
  }
  return absl::OkStatus();
}

absl::Status Scheduler::StartWorkers() {
  ASSIGN_OR_RETURN(Pool pool,
                   StartPool(options_.pool, std::bind_front(&Files::Read, &store_.files())));
  if (!pool.no_gpu_reason.empty()) spdlog::info("running on the CPU, since {}", pool.no_gpu_reason);
  examiners_ = std::move(pool.examiners);
  info_ = Describe(examiners_);
  for (const std::string& gap : info_.sandbox_gaps()) spdlog::warn("running without {}", gap);
  for (const auto& examiner : examiners_) {
    if (const auto& gpu = examiner->gpu()) metrics_.AddGpu(gpu->index());
    threads_.emplace_back(std::bind_front(&Scheduler::Serve, this), std::ref(*examiner));
  }
  return absl::OkStatus();
}

absl::Status Scheduler::CheckRoom() const {
  if (draining_.stop_requested()) return absl::UnavailableError("the server is stopping");
  return backlog_.CheckRoom();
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
  if (request.device() == v1::DEVICE_CUDA && info_.device() != v1::DEVICE_CUDA) {
    return absl::FailedPreconditionError(
        "the submission asks for a GPU, and this server runs on the CPU");
  }
  RETURN_IF_ERROR(CheckRoom());
  RETURN_IF_ERROR(CheckQuota(submitter));
  ASSIGN_OR_RETURN(v1::Submission submission, store_.submissions().Create(submitter.name, request));
  Enqueue(submission.id(), submitter.max_queued_jobs);
  return submission;
}

void Scheduler::Enqueue(const std::string& submission_id, std::optional<int> max_queued_jobs) {
  metrics_.CountSubmission();
  spdlog::info("submission={} accepted", submission_id);
  backlog_.Push(
      {.step = Step::kScan, .submission_id = submission_id, .max_queued_jobs = max_queued_jobs});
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

absl::Status Scheduler::RunErrand(
    std::function<absl::Status(Examiner&, const std::stop_token&)> work,
    absl::FunctionRef<absl::Status()> interrupted) {
  RETURN_IF_ERROR(CheckRoom());
  const auto promise = std::make_shared<std::promise<absl::Status>>();
  std::stop_source stop;
  const std::string lane = absl::StrCat("errand ", ++errand_count_);
  backlog_.Push(
      {.submission_id = lane,
       .errand = [promise, work = std::move(work), token = stop.get_token()](Examiner& examiner) {
         if (!token.stop_requested()) promise->set_value(work(examiner, token));
       }});
  auto answer = promise->get_future();
  while (answer.wait_for(kCallerCheckInterval) != std::future_status::ready) {
    if (absl::Status status = interrupted(); !status.ok()) {
      stop.request_stop();
      backlog_.Withdraw(lane);
      return status;
    }
  }
  return answer.get();
}

Metrics::Levels Scheduler::Levels() const {
  Metrics::Levels levels = backlog_.Levels();
  levels.workers = info_.worker_count();
  const absl::MutexLock lock(mutex_);
  levels.busy_workers = static_cast<int>(running_.size());
  return levels;
}

void Scheduler::Serve(const std::stop_token& shutdown, Examiner& examiner) {
  while (!draining_.stop_requested()) {
    if (const absl::Status status = examiner.EnsureWorker(); !status.ok()) {
      spdlog::error("{}", status.message());
    }
    Report(examiner);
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
  for (const auto& [stage, seconds] : usage.stage_seconds)
    metrics_.CountStage(stage, absl::Seconds(seconds));
  if (const auto& gpu = examiner.gpu(); gpu && usage.gpu_memory_bytes) {
    metrics_.ObserveGpu(gpu->index(), &examiner, usage.gpu_seconds, *usage.gpu_memory_bytes);
  }
}

std::optional<Task> Scheduler::Perform(const Task& task, const std::stop_token& shutdown,
                                       Examiner& examiner) {
  std::stop_source stop;
  const std::stop_callback on_shutdown(shutdown, [&] { stop.request_stop(); });
  {
    const absl::MutexLock lock(mutex_);
    running_[&examiner] = {.submission_id = task.submission_id, .stop = stop};
  }
  auto next =
      Pipeline(store_, backlog_, metrics_, examiner,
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
  const bool is_deleted = absl::IsNotFound(store_.submissions().Get(task.submission_id).status());
  if (is_deleted) return;
  const bool is_past_a_limit = absl::IsOutOfRange(fault);
  // That is waited out, for however long it takes.
  const bool is_disk_full = absl::IsResourceExhausted(fault);
  if (!is_past_a_limit) metrics_.CountFault(is_disk_full ? "full_disk" : "other");
  if (is_past_a_limit || (!is_disk_full && ++task.faults >= kFaultsPerTask)) {
    spdlog::error("submission={} failed: {}", task.submission_id, fault.message());
    const absl::Status ended =
        store_.submissions()
            .End(task.submission_id, v1::SUBMISSION_STATE_FAILED, fault.message())
            .status();
    if (ended.ok()) return;
  }
  spdlog::warn("submission={} is tried again: {}", task.submission_id, fault.message());
  absl::SleepFor(kPauseAfterFault);
  backlog_.Push(std::move(task));
}

}  // namespace census
