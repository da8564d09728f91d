#include "server/scheduler/lone_task_feed.h"

#include <future>

#include <spdlog/spdlog.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr std::chrono::milliseconds kCallerCheckInterval{100};

}  // namespace

absl::Status LoneTaskFeed::Start(const v1::GetServerInfoResponse& own) {
  own_ = own;
  // A visitor leaves the work to the store's server.
  if (own.worker_count() == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto unfinished, store_.submissions().ListUnfinished());
  for (const auto& [submission, jobs] : unfinished) {
    spdlog::info("submission={} resumed", submission.id());
    if (submission.state() == v1::SUBMISSION_STATE_QUEUED)
      Offer({.submission_id = submission.id(), .submitter = submission.submitter()});
    for (const int64_t job : jobs)
      Offer({.submission_id = submission.id(),
             .submitter = submission.submitter(),
             .work = JobTask{.id = job}});
  }
  return absl::OkStatus();
}

absl::StatusOr<wire::AwaitedAnswer> LoneTaskFeed::Delegate(wire::AwaitedRequest awaited,
                                                           Interrupted interrupted) {
  // The task may outlive this call, so it owns all that it needs.
  const auto promise = std::make_shared<std::promise<absl::StatusOr<wire::AwaitedAnswer>>>();
  std::stop_source wanted;
  const std::string lane = absl::StrCat("awaited ", ++awaited_count_);
  const std::string submitter = awaited.submitter();
  const auto relay = [promise, awaited = std::move(awaited)](Task::Answerer answerer) {
    promise->set_value(answerer(awaited));
    return absl::OkStatus();
  };
  Offer({.submission_id = lane,
         .submitter = submitter,
         .work = Task::Awaited(relay),
         .wanted = wanted});
  auto answer = promise->get_future();
  while (answer.wait_for(kCallerCheckInterval) != std::future_status::ready) {
    if (absl::Status status = interrupted(); !status.ok()) {
      wanted.request_stop();
      backlog_.Withdraw(lane);
      return status;
    }
  }
  return answer.get();
}

absl::StatusOr<TaskFeed::Activity> LoneTaskFeed::GetActivity() {
  const Metrics::Levels levels = gauge_();
  return Activity{.waiting_submissions = levels.waiting_scans,
                  .waiting_jobs = levels.WaitingJobs(),
                  .workers = levels.workers,
                  .busy_workers = levels.busy_workers,
                  .jobs_in_last_minute = metrics_.JobsInLastMinute()};
}

}  // namespace census
