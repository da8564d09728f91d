#include "server/scheduler/backlog.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"

namespace census {

std::string NameOf(Step step) {
  static constexpr std::array kNames = {"scan", "fit", "run"};
  return kNames.at(static_cast<size_t>(step));
}

Step Task::step() const {
  const auto* job = std::get_if<JobTask>(&work);
  if (job == nullptr) return Step::kScan;
  return job->fitted ? Step::kRun : Step::kFit;
}

absl::Status Backlog::CheckRoom() const {
  const absl::MutexLock lock(mutex_);
  return CheckRoom(Queue(Step::kScan).size(), Jobs());
}

absl::Status Backlog::CheckRoom(size_t scans, size_t jobs) const {
  const auto full = [](size_t limit, std::string_view what) {
    return absl::ResourceExhaustedError(absl::StrCat("the server is full: it lets ", limit, what));
  };
  if (scans >= options_.max_scans)
    return full(options_.max_scans, " submissions wait (--max-submissions)");
  if (jobs >= options_.max_jobs) return full(options_.max_jobs, " jobs wait (--max-backlog)");
  return absl::OkStatus();
}

void Backlog::Push(Task task) {
  const absl::MutexLock lock(mutex_);
  PushLocked(std::move(task));
}

void Backlog::Defer(Task task) {
  const absl::MutexLock lock(mutex_);
  // Looking at them again and again must leave time for the jobs that they wait for.
  const absl::Duration delay = absl::Seconds(1) + absl::Milliseconds(10) * deferred_.size();
  deferred_.emplace_back(absl::Now() + delay, std::move(task));
}

void Backlog::Withdraw(const std::string& submission_id) {
  const absl::MutexLock lock(mutex_);
  queues_.at(static_cast<size_t>(Step::kScan)).Erase(submission_id);
}

void Backlog::PushLocked(Task task) {
  const std::string owner = task.submitter;
  const std::string lane = task.submission_id;
  // A run that comes back waits with the fits, so that no bucket outgrows its capacity.
  const Step queue = std::min(task.step(), Step::kFit);
  queues_.at(static_cast<size_t>(queue)).Push(owner, lane, std::move(task));
}

std::optional<Task> Backlog::PushRun(Task task) {
  const std::string bucket =
      BucketKey(std::get<JobTask>(task.work).fitted.value_or(v1::Arguments()));
  const std::string owner = task.submitter;
  const absl::MutexLock lock(mutex_);
  return queues_.at(static_cast<size_t>(Step::kRun))
      .PushBounded(owner, bucket.empty() ? "none" : bucket, std::move(task),
                   options_.bucket_capacity);
}

std::optional<Task> Backlog::Pop(const std::stop_token& stop, absl::Duration patience) {
  // Unlocking makes the mutex look at its waiters' conditions again.
  const std::stop_callback wake(stop, [this] { const absl::MutexLock lock(mutex_); });
  const auto ready = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return stop.stop_requested() || !std::ranges::all_of(queues_, &FairQueue<Task>::empty);
  };
  const absl::MutexLock lock(mutex_);
  for (; !deferred_.empty() && deferred_.front().first <= absl::Now(); deferred_.pop_front())
    PushLocked(std::move(deferred_.front().second));
  ++popping_;
  const bool is_ready = mutex_.AwaitWithTimeout(absl::Condition(&ready), patience);
  --popping_;
  if (!is_ready || stop.stop_requested()) return std::nullopt;
  while (true) {
    FairQueue<Task>& queue = queues_.at(turn_++ % queues_.size());
    const bool must_wait = &queue == &Queue(Step::kScan) && Jobs() >= options_.max_jobs;
    if (!queue.empty() && !must_wait) return queue.Pop();
  }
}

int Backlog::AwaitIdleWorkers(const std::stop_token& stop, absl::Duration patience) const {
  const std::stop_callback wake(stop, [this] { const absl::MutexLock lock(mutex_); });
  const auto idle = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return std::max(0, popping_ - static_cast<int>(Queue(Step::kScan).size() + Jobs()));
  };
  const auto ready = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return stop.stop_requested() || idle() > 0;
  };
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&ready), patience);
  return stop.stop_requested() ? 0 : idle();
}

bool Backlog::Claim(const std::string& key, const Task& task) {
  const absl::MutexLock lock(mutex_);
  const auto [entry, first] = followers_.try_emplace(key);
  if (!first) entry->second.push_back(task);
  return first;
}

void Backlog::Release(const std::string& key) {
  const absl::MutexLock lock(mutex_);
  auto entry = followers_.extract(key);
  for (Task& task : entry.mapped()) PushLocked(std::move(task));
}

Metrics::Levels Backlog::Levels() const {
  const absl::MutexLock lock(mutex_);
  return {.waiting_scans = Queue(Step::kScan).size() + deferred_.size(),
          .waiting_fits = Queue(Step::kFit).size(),
          .waiting_by_bucket = Queue(Step::kRun).Depths()};
}

}  // namespace census
