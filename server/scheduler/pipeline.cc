#include "server/scheduler/pipeline.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/scheduler/scan_shares.h"

namespace census {
namespace {

// Bounds the memory and the length of that transaction. The rest take the way of any job.
constexpr size_t kKnownPerCommit = 2000;
// In a shared store, each takes a dozen round trips, and other replicas wait for its census.
constexpr size_t kKnownPerSharedCommit = 200;

bool NeedsFit(const wire::Job& job) {
  return !job.implementation().has_failure() && !job.implementation().declaration().skip_fit();
}

bool NeedsRun(const wire::Result& fit) { return fit.member().outcome() == v1::OUTCOME_UNSPECIFIED; }

}  // namespace

absl::StatusOr<std::optional<Task>> Pipeline::Advance(const Task& task,
                                                      const std::stop_token& stop) {
  metrics_.ObserveWait(NameOf(task.step), absl::Now() - task.queued_at);
  if (task.awaited) {
    RETURN_IF_ERROR(task.awaited(examiner_, stop));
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

Pipeline::MaybeScanned Pipeline::ScanShare(const Task& task, const wire::ScanRequest& scan,
                                           const std::stop_token& stop) {
  const std::string key = KeyOfScan(scan, examiner_.HelloFor(v1::DEVICE_CPU));
  Task resumed = task;
  resumed.is_resumed = true;
  if (!backlog_.Claim(key, resumed)) return std::nullopt;
  const absl::Cleanup release = [&] { backlog_.Release(key); };
  const bool is_first = scan.share() == 0 && !task.is_resumed;
  ASSIGN_OR_RETURN(std::optional<wire::Scanned> cached, store_.cache().FindScan(key));
  if (cached) {
    if (is_first) metrics_.CountCacheHit(NameOf(Step::kScan));
    return cached;
  }
  for (int share = 1; is_first && share < scan.share_count(); ++share)
    backlog_.Push({.submission_id = task.submission_id, .share = share, .wanted = task.wanted});
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(wire::Scanned scanned, examiner_.Scan(scan, stop));
  metrics_.ObserveRun(NameOf(Step::kScan), absl::Now() - start);
  RETURN_IF_ERROR(store_.cache().PutScan(key, scanned));
  return scanned;
}

absl::StatusOr<bool> Pipeline::MustWait(const Task& scan, const std::string& submitter) {
  if (scan.max_queued_jobs) {
    ASSIGN_OR_RETURN(const auto load, store_.submissions().LoadOf(submitter));
    if (load.jobs >= *scan.max_queued_jobs) return true;
  }
  return feed_.MustScansWait();
}

absl::Status Pipeline::Scan(const Task& task, const std::stop_token& stop) {
  const std::string& id = task.submission_id;
  ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(id));
  if (submission.state() != v1::SUBMISSION_STATE_QUEUED) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool must_wait, MustWait(task, submission.submitter()));
  if (must_wait) {
    backlog_.Defer(task);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, store_.submissions().GetRequest(id));
  const int count = CountShares(request, options_.workers);
  if (task.share > 0) return ScanShare(task, ShareOf(request, task.share, count), stop).status();
  std::vector<wire::Scanned> shares;
  for (int share = 0; share < count; ++share) {
    ASSIGN_OR_RETURN(auto scanned, ScanShare(task, ShareOf(request, share, count), stop));
    if (!scanned) return absl::OkStatus();
    shares.push_back(*std::move(scanned));
  }
  return Start(submission, request, MergeShares(std::move(shares)));
}

absl::Status Pipeline::Start(const v1::Submission& submission, const v1::SubmitRequest& request,
                             wire::Scanned scanned) {
  const std::string& id = submission.id();
  if (scanned.implementations_size() > limits::kJobsPerSubmission) return TooManyImplementations();
  const size_t most_known = store_.is_shared() ? kKnownPerSharedCommit : kKnownPerCommit;
  std::vector<wire::Job> jobs;
  std::vector<std::pair<wire::Job, wire::Result>> known;
  for (wire::Implementation& implementation : *scanned.mutable_implementations()) {
    const v1::Repository& repository = request.repositories(implementation.repository_index());
    wire::Job job = JobFor(std::move(implementation), repository);
    job.mutable_source()->set_submission_id(id);
    job.mutable_source()->set_submitter(submission.submitter());
    job.set_device(request.device());
    *job.mutable_timeout() = request.timeout();
    if (!request.has_timeout())
      job.mutable_timeout()->set_seconds(absl::ToInt64Seconds(options_.default_timeout));
    ASSIGN_OR_RETURN(std::optional<wire::Result> result,
                     known.size() < most_known ? Known(job) : std::nullopt);
    if (result) {
      known.emplace_back(std::move(job), *std::move(result));
    } else {
      jobs.push_back(std::move(job));
    }
  }
  ASSIGN_OR_RETURN(const auto job_ids,
                   store_.submissions().Start(id, jobs, known, scanned.summary()));
  if (!job_ids) return absl::OkStatus();
  spdlog::info("submission={} scanned: {} jobs", id, jobs.size() + known.size());
  for (const auto& [_, result] : known) Count(id, result.member());
  for (const int64_t job_id : *job_ids)
    feed_.Offer({.step = Step::kFit, .submission_id = id, .job_id = job_id});
  return absl::OkStatus();
}

Pipeline::MaybeResult Pipeline::KnownFit(const wire::Job& job) {
  const wire::Implementation& implementation = job.implementation();
  if (implementation.has_failure()) return ResultOfInvalid(implementation);
  if (!implementation.declaration().skip_fit()) return Cached(WorkKey::OfFit(job, HelloFor(job)));
  wire::Result declared;
  *declared.mutable_member()->mutable_arguments() = implementation.declaration().arguments();
  return declared;
}

Pipeline::MaybeResult Pipeline::Known(const wire::Job& job) {
  ASSIGN_OR_RETURN(std::optional<wire::Result> result, KnownFit(job));
  if (result && NeedsRun(*result)) {
    ASSIGN_OR_RETURN(result, Cached(KeyOfRun(job, result->member().arguments())));
    if (result) metrics_.CountCacheHit(NameOf(Step::kRun));
  }
  if (!result) return std::nullopt;
  if (NeedsFit(job)) metrics_.CountCacheHit(NameOf(Step::kFit));
  EnterInCensus(job.implementation(), HelloFor(job).profile(), *result->mutable_member());
  return result;
}

Pipeline::MaybeResult Pipeline::FitOnce(const Task& task, const wire::Job& job,
                                        const std::stop_token& stop) {
  const WorkKey key = WorkKey::OfFit(job, HelloFor(job));
  if (!backlog_.Claim(key.work(), task)) return std::nullopt;
  const absl::Cleanup release = [&] { backlog_.Release(key.work()); };
  ASSIGN_OR_RETURN(std::optional<wire::Result> fit, Cached(key));
  if (fit) {
    metrics_.CountCacheHit(NameOf(Step::kFit));
    return fit;
  }
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(fit, examiner_.Fit(job, stop));
  metrics_.ObserveRun(NameOf(Step::kFit), absl::Now() - start);
  RETURN_IF_ERROR(store_.cache().Put(key.For(*fit), *fit));
  return fit;
}

absl::StatusOr<std::optional<Task>> Pipeline::Fit(const Task& task, const wire::Job& job,
                                                  const std::stop_token& stop) {
  ASSIGN_OR_RETURN(std::optional<wire::Result> fit,
                   NeedsFit(job) ? FitOnce(task, job, stop) : KnownFit(job));
  if (!fit) return std::nullopt;
  if (NeedsRun(*fit)) {
    return backlog_.PushRun({.step = Step::kRun,
                             .submission_id = task.submission_id,
                             .job_id = task.job_id,
                             .arguments = fit->member().arguments(),
                             .wanted = task.wanted});
  }
  RETURN_IF_ERROR(Finish(task, job, *std::move(fit)));
  return std::nullopt;
}

absl::Status Pipeline::Run(const Task& task, const wire::Job& job, const std::stop_token& stop) {
  const WorkKey key = KeyOfRun(job, task.arguments);
  if (!backlog_.Claim(key.work(), task)) return absl::OkStatus();
  const absl::Cleanup release = [&] { backlog_.Release(key.work()); };
  ASSIGN_OR_RETURN(std::optional<wire::Result> cached, Cached(key));
  if (cached) {
    metrics_.CountCacheHit(NameOf(Step::kRun));
    return Finish(task, job, *std::move(cached));
  }
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(Examiner::Ran ran, examiner_.Run(job, task.arguments, stop));
  metrics_.ObserveRun(NameOf(Step::kRun), absl::Now() - start);
  const std::string& cache_key = key.For(ran.result);
  return Finish(task, job, std::move(ran.result), cache_key);
}

absl::Status Pipeline::Finish(const Task& task, const wire::Job& job, wire::Result result,
                              const std::string& cache_key) {
  EnterInCensus(job.implementation(), HelloFor(job).profile(), *result.mutable_member());
  const v1::Member member = result.member();
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const bool finished,
                   store_.submissions().FinishJob(task.job_id, std::move(result), cache_key));
  metrics_.CountStage("commit", absl::Now() - start);
  if (finished) {
    Count(task.submission_id, member);
  } else {
    spdlog::info("submission={} job={} was answered too late", task.submission_id, task.job_id);
    metrics_.CountLateAnswer();
    // Should the store yet list it as this replica's, it is then queued anew.
    std::stop_source(task.wanted).request_stop();
  }
  return absl::OkStatus();
}

void Pipeline::Count(const std::string& submission_id, const v1::Member& member) {
  metrics_.CountJob(member.outcome());
  spdlog::info("submission={} member={} {}", submission_id, member.id(),
               v1::Outcome_Name(member.outcome()));
}

}  // namespace census
