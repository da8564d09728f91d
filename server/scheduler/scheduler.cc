#include "server/scheduler/scheduler.h"

#include <future>

#include <spdlog/spdlog.h>

#include "server/core/status_macros.h"
#include "server/scheduler/pipeline.h"

namespace census {
namespace {

constexpr absl::Duration kIdleCheckInterval = absl::Seconds(1);
constexpr std::chrono::milliseconds kCallerCheckInterval{100};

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
  std::vector<std::future<absl::Status>> starts;
  for (int i = 0; i < options_.workers; ++i) {
    examiners_.push_back(std::make_unique<Examiner>(options_.examiner, store_.files(), metrics_));
    starts.push_back(
        std::async(std::launch::async, &Examiner::EnsureWorker, examiners_.back().get()));
  }
  for (auto& start : starts) RETURN_IF_ERROR(start.get());
  hello_ = examiners_.front()->hello();
  for (const auto& examiner : examiners_) {
    threads_.emplace_back(std::bind_front(&Scheduler::Serve, this), std::ref(*examiner));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Submission> Scheduler::Submit(const v1::SubmitRequest& request) {
  const absl::MutexLock lock(intake_mutex_);
  ASSIGN_OR_RETURN(std::optional<v1::Submission> repeat, store_.submissions().FindRepeat(request));
  if (repeat) return *std::move(repeat);
  RETURN_IF_ERROR(backlog_.CheckRoom());
  ASSIGN_OR_RETURN(v1::Submission submission, store_.submissions().Create(request));
  metrics_.CountSubmission();
  spdlog::info("submission={} accepted", submission.id());
  backlog_.Push({.step = Step::kScan, .submission_id = submission.id()});
  return submission;
}

absl::StatusOr<v1::Submission> Scheduler::Cancel(const std::string& submission_id) {
  // The store first: a task that starts after this finds its job gone.
  ASSIGN_OR_RETURN(v1::Submission submission,
                   store_.submissions().End(submission_id, v1::SUBMISSION_STATE_CANCELLED));
  spdlog::info("submission={} asked to cancel", submission_id);
  const absl::MutexLock lock(mutex_);
  for (auto& [_, running] : running_) {
    if (running.submission_id == submission_id) running.stop.request_stop();
  }
  return submission;
}

absl::StatusOr<v1::Diff> Scheduler::Diff(DiffSide a, DiffSide b,
                                         const google::protobuf::Duration& timeout,
                                         absl::FunctionRef<absl::Status()> interrupted) {
  RETURN_IF_ERROR(backlog_.CheckRoom());
  // The task may outlive this call, so it owns all that it needs.
  const auto promise = std::make_shared<std::promise<absl::StatusOr<v1::Diff>>>();
  std::stop_source stop;
  backlog_.Push({.errand = [promise, timeout, a = std::move(a), b = std::move(b),
                            token = stop.get_token()](Examiner& examiner) {
    if (!token.stop_requested()) promise->set_value(RunDiff(examiner, a, b, timeout, token));
  }});
  auto answer = promise->get_future();
  while (answer.wait_for(kCallerCheckInterval) != std::future_status::ready) {
    if (absl::Status status = interrupted(); !status.ok()) {
      stop.request_stop();
      return status;
    }
  }
  return answer.get();
}

Metrics::Levels Scheduler::Levels() const {
  Metrics::Levels levels = backlog_.Levels();
  levels.workers = options_.workers;
  const absl::MutexLock lock(mutex_);
  levels.busy_workers = static_cast<int>(running_.size());
  return levels;
}

void Scheduler::Serve(const std::stop_token& shutdown, Examiner& examiner) {
  while (!shutdown.stop_requested()) {
    if (const absl::Status status = examiner.EnsureWorker(); !status.ok()) {
      spdlog::error("{}", status.message());
    }
    std::optional<Task> task = backlog_.Pop(shutdown, kIdleCheckInterval);
    while (task) task = Perform(*task, shutdown, examiner);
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
  auto next = Pipeline(store_, backlog_, metrics_, examiner, options_.default_timeout)
                  .Advance(task, stop.get_token());
  {
    const absl::MutexLock lock(mutex_);
    running_.erase(&examiner);
  }
  if (next.ok()) return *std::move(next);
  if (stop.stop_requested()) return std::nullopt;

  // A fault of the service is never recorded as an implementation's outcome.
  spdlog::error("submission={} failed: {}", task.submission_id, next.status().message());
  const auto ended = store_.submissions().End(task.submission_id, v1::SUBMISSION_STATE_FAILED,
                                              next.status().message());
  if (!ended.ok()) {
    spdlog::error("submission={} is tried again: {}", task.submission_id, ended.status().message());
    absl::SleepFor(kIdleCheckInterval);
    backlog_.Push(task);
  }
  return std::nullopt;
}

}  // namespace census
