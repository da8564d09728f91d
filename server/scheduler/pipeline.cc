#include "server/scheduler/pipeline.h"

#include <absl/cleanup/cleanup.h>
#include <google/protobuf/util/time_util.h>
#include <spdlog/spdlog.h>

#include "server/core/result.h"
#include "server/core/status_macros.h"

namespace census {

absl::StatusOr<std::optional<Task>> Pipeline::Advance(const Task& task,
                                                      const std::stop_token& stop) {
  metrics_.ObserveWait(NameOf(task.step), absl::Now() - task.queued_at);
  if (task.errand) {
    task.errand(examiner_);
    return std::nullopt;
  }
  if (task.step == Step::kScan) {
    RETURN_IF_ERROR(Scan(task, stop));
    return std::nullopt;
  }
  ASSIGN_OR_RETURN(const std::optional<wire::Job> job, store_.submissions().FindJob(task.job_id));
  if (!job) return std::nullopt;
  if (task.step == Step::kFit) return Fit(task, *job, stop);
  RETURN_IF_ERROR(Run(task, *job, stop));
  return std::nullopt;
}

absl::Status Pipeline::Scan(const Task& task, const std::stop_token& stop) {
  const std::string& id = task.submission_id;
  ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(id));
  if (HasEnded(submission)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, store_.submissions().GetRequest(id));

  wire::ScanRequest scan;
  *scan.mutable_repositories() = request.repositories();
  *scan.mutable_names() = request.names();
  scan.set_all(request.all());
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(Examiner::Scanned scanned, examiner_.Scan(scan, stop));
  metrics_.ObserveRun(NameOf(Step::kScan), absl::Now() - start);

  std::vector<wire::Job> jobs;
  for (wire::Implementation& implementation : scanned.implementations) {
    const int index = implementation.repository_index();
    if (index < 0 || index >= request.repositories_size()) {
      return absl::InternalError("the scan named a repository that doesn't exist");
    }
    wire::Job& job =
        jobs.emplace_back(JobFor(std::move(implementation), request.repositories(index)));
    job.mutable_source()->set_submission_id(id);
    *job.mutable_timeout() = request.has_timeout()
                                 ? request.timeout()
                                 : google::protobuf::util::TimeUtil::MillisecondsToDuration(
                                       absl::ToInt64Milliseconds(default_timeout_));
  }
  ASSIGN_OR_RETURN(const std::vector<int64_t> job_ids,
                   store_.submissions().Start(id, jobs, scanned.summary));
  spdlog::info("submission={} scanned: {} jobs", id, job_ids.size());
  for (const int64_t job_id : job_ids) {
    backlog_.Push({.step = Step::kFit, .submission_id = id, .job_id = job_id});
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Task>> Pipeline::Fit(const Task& task, const wire::Job& job,
                                                  const std::stop_token& stop) {
  const wire::Implementation& implementation = job.implementation();
  Task run{.step = Step::kRun, .submission_id = task.submission_id, .job_id = task.job_id};
  std::optional<wire::Result> result;
  if (implementation.has_failure()) {
    result = ResultOfInvalid(implementation);
  } else if (implementation.declaration().skip_fit()) {
    run.arguments = implementation.declaration().arguments();
  } else {
    ASSIGN_OR_RETURN(result, Once(task, WorkKey::OfFit(job, examiner_.hello()),
                                  [&] { return examiner_.Fit(job, stop); }));
    if (!result) return std::nullopt;
    run.arguments = result->member().arguments();
  }

  if (!result || result->member().outcome() == v1::OUTCOME_UNSPECIFIED) {
    ASSIGN_OR_RETURN(result,
                     Cached(Step::kRun, WorkKey::OfRun(job, run.arguments, examiner_.hello())));
  }
  if (!result) {
    run.queued_at = absl::Now();
    return backlog_.PushRun(std::move(run));
  }
  RETURN_IF_ERROR(Finish(task, job, *std::move(result)));
  return std::nullopt;
}

absl::Status Pipeline::Run(const Task& task, const wire::Job& job, const std::stop_token& stop) {
  const auto run = [&]() -> absl::StatusOr<wire::Result> {
    ASSIGN_OR_RETURN(Examiner::Ran ran, examiner_.Run(job, task.arguments, stop));
    return std::move(ran.result);
  };
  ASSIGN_OR_RETURN(std::optional<wire::Result> result,
                   Once(task, WorkKey::OfRun(job, task.arguments, examiner_.hello()), run));
  return result ? Finish(task, job, *std::move(result)) : absl::OkStatus();
}

absl::Status Pipeline::Finish(const Task& task, const wire::Job& job, wire::Result result) {
  v1::Member& member = *result.mutable_member();
  EnterInCensus(job.implementation(), examiner_.hello().profile(), member);
  ASSIGN_OR_RETURN(const bool finished, store_.submissions().FinishJob(task.job_id, result));
  if (finished) {
    metrics_.CountJob(member.outcome());
    spdlog::info("submission={} member={} {}", task.submission_id, member.id(),
                 v1::Outcome_Name(member.outcome()));
  }
  return absl::OkStatus();
}

Pipeline::MaybeResult Pipeline::Cached(Step step, const WorkKey& key) {
  for (const std::string& lookup : key.Lookups()) {
    ASSIGN_OR_RETURN(std::optional<wire::Result> result, store_.cache().Find(lookup));
    if (!result) continue;
    metrics_.CountCacheHit(NameOf(step));
    return result;
  }
  return std::nullopt;
}

Pipeline::MaybeResult Pipeline::Once(const Task& task, const WorkKey& key,
                                     absl::FunctionRef<absl::StatusOr<wire::Result>()> work) {
  if (!backlog_.Claim(key.work(), task)) return std::nullopt;
  const absl::Cleanup release = [&] { backlog_.Release(key.work()); };
  ASSIGN_OR_RETURN(std::optional<wire::Result> cached, Cached(task.step, key));
  if (cached) return cached;

  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(wire::Result result, work());
  metrics_.ObserveRun(NameOf(task.step), absl::Now() - start);
  RETURN_IF_ERROR(store_.cache().Put(key.For(result), result));
  return result;
}

}  // namespace census
