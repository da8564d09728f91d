#include "server/scheduler/pipeline.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include "server/core/packing.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"
#include "server/examiner/differ.h"
#include "server/scheduler/scan_shares.h"

namespace census {
namespace {

// Bounds the memory and the length of that transaction. The rest take the way of any job.
constexpr size_t kKnownPerCommit = 2000;
// In a shared store, each takes a dozen round trips, and other replicas wait for its census.
constexpr size_t kKnownPerSharedCommit = 200;

std::string NameOfNextStep(const Examination& examination) {
  const bool is_fit = std::holds_alternative<Examination::NeedFit>(examination.Next());
  return NameOf(is_fit ? Step::kFit : Step::kRun);
}

}  // namespace

absl::StatusOr<std::optional<Task>> Pipeline::Advance(const Task& task,
                                                      const std::stop_token& stop) {
  metrics_.ObserveWait(NameOf(task.step()), absl::Now() - task.queued_at);
  if (std::holds_alternative<JobTask>(task.work)) return Examine(task, stop);
  const auto* relay = std::get_if<Task::Awaited>(&task.work);
  const auto answer = [&](const wire::AwaitedRequest& awaited) { return Answer(awaited, stop); };
  RETURN_IF_ERROR(relay != nullptr ? (*relay)(answer) : Scan(task, stop));
  return std::nullopt;
}

Pipeline::MaybeScanned Pipeline::ScanShare(const Task& task, const wire::ScanRequest& scan,
                                           const std::stop_token& stop) {
  const std::string key = KeyOfScan(scan, examiner_.HelloFor(v1::DEVICE_CPU));
  Task resumed = task;
  const bool was_resumed = std::exchange(std::get<ScanTask>(resumed.work).is_resumed, true);
  if (!backlog_.Claim(key, resumed)) return std::nullopt;
  const absl::Cleanup release = [&] { backlog_.Release(key); };
  const bool is_first = scan.share() == 0 && !was_resumed;
  ASSIGN_OR_RETURN(std::optional<wire::Scanned> cached, store_.cache().FindScan(key));
  if (cached) {
    if (is_first) metrics_.CountCacheHit(NameOf(Step::kScan));
    return cached;
  }
  for (int share = 1; is_first && share < scan.share_count(); ++share)
    backlog_.Push({.submission_id = task.submission_id,
                   .submitter = task.submitter,
                   .work = ScanTask{.share = share},
                   .wanted = task.wanted});
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(wire::Scanned scanned, examiner_.Scan(scan, stop));
  metrics_.ObserveRun(NameOf(Step::kScan), absl::Now() - start);
  RETURN_IF_ERROR(store_.cache().PutScan(key, scanned));
  return scanned;
}

absl::StatusOr<bool> Pipeline::MustWait(const ScanTask& scan, const std::string& submitter) {
  if (scan.max_queued_jobs) {
    ASSIGN_OR_RETURN(const auto load, store_.submissions().LoadOf(submitter));
    if (load.jobs >= *scan.max_queued_jobs) return true;
  }
  return feed_.MustScansWait();
}

absl::Status Pipeline::Scan(const Task& task, const std::stop_token& stop) {
  const std::string& id = task.submission_id;
  const auto& scan = std::get<ScanTask>(task.work);
  ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(id));
  if (submission.state() != v1::SUBMISSION_STATE_QUEUED) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool must_wait, MustWait(scan, submission.submitter()));
  if (must_wait) {
    backlog_.Defer(task);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::SubmitRequest request, store_.submissions().GetRequest(id));
  const int count = CountShares(request, options_.workers);
  if (scan.share > 0) return ScanShare(task, ShareOf(request, scan.share, count), stop).status();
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
    feed_.Offer(
        {.submission_id = id, .submitter = submission.submitter(), .work = JobTask{.id = job_id}});
  return absl::OkStatus();
}

WorkKey Pipeline::KeyOfNextStep(const Examination& examination) const {
  const wire::Job& job = examination.job();
  const auto next = examination.Next();
  const auto* run = std::get_if<Examination::NeedRun>(&next);
  return run == nullptr
             ? WorkKey::OfFit(job, examiner_.HelloFor(job))
             : WorkKey::OfRun(job, run->arguments, examiner_.HelloFor(job), examiner_.reuses());
}

Pipeline::MaybeResult Pipeline::Known(wire::Job job) {
  RETURN_IF_ERROR(Unpack(*job.mutable_implementation()));
  const v1::Profile profile = examiner_.HelloFor(job).profile();
  Examination examination(std::move(job));
  std::vector<std::string> hits;
  while (!examination.IsDone()) {
    ASSIGN_OR_RETURN(auto cached, store_.cache().Find(KeyOfNextStep(examination).Lookups()));
    if (!cached) return std::nullopt;
    hits.push_back(NameOfNextStep(examination));
    examination.Record(*std::move(cached));
    if (examination.OnGpu()) return std::nullopt;
  }
  for (const std::string& step : hits) metrics_.CountCacheHit(step);
  return std::move(examination).Finish(profile);
}

absl::StatusOr<wire::Result> Pipeline::TakeStep(const Examination& examination, const WorkKey& key,
                                                const std::stop_token& stop,
                                                std::string& cache_key) {
  ASSIGN_OR_RETURN(std::optional<wire::Result> cached, store_.cache().Find(key.Lookups()));
  if (cached) {
    metrics_.CountCacheHit(NameOfNextStep(examination));
    return *std::move(cached);
  }
  const absl::Time start = absl::Now();
  Examiner::Ran ran;
  if (const auto next = examination.Next();
      const auto* run = std::get_if<Examination::NeedRun>(&next)) {
    ASSIGN_OR_RETURN(ran, examiner_.Run(examination.job(), run->arguments, stop));
  } else {
    ASSIGN_OR_RETURN(ran.result, examiner_.Fit(examination.job(), stop));
  }
  metrics_.ObserveRun(NameOfNextStep(examination), absl::Now() - start);
  cache_key = key.For(ran.result);
  return std::move(ran.result);
}

absl::StatusOr<std::optional<Task>> Pipeline::Examine(const Task& task,
                                                      const std::stop_token& stop) {
  const auto& [id, fitted, gpu_use] = std::get<JobTask>(task.work);
  ASSIGN_OR_RETURN(std::optional<wire::Job> job, store_.submissions().FindJob(id));
  if (!job) return std::nullopt;
  RETURN_IF_ERROR(Unpack(*job->mutable_implementation()));
  job->set_gpu_use(gpu_use);
  Examination examination(*std::move(job), fitted);
  // A run is for a task from its bucket's queue.
  if (fitted || std::holds_alternative<Examination::NeedFit>(examination.Next())) {
    const WorkKey key = KeyOfNextStep(examination);
    if (!backlog_.Claim(key.work(), task)) return std::nullopt;
    const absl::Cleanup release = [&] { backlog_.Release(key.work()); };
    std::string cache_key;
    ASSIGN_OR_RETURN(wire::Result result, TakeStep(examination, key, stop, cache_key));
    if (!fitted && !cache_key.empty()) {
      const std::string& code_sha = examination.job().implementation().code_sha();
      RETURN_IF_ERROR(store_.cache().Put({.key = cache_key, .code_sha = code_sha}, result));
    }
    examination.Record(std::move(result));
    std::optional<Task> next;
    ASSIGN_OR_RETURN(const bool has_moved, MoveToGpu(task, examination, next));
    if (has_moved) return next;
    if (fitted) {
      // Within the claim, since it is this commit that caches the run for those who wait.
      RETURN_IF_ERROR(Finish(task, std::move(examination), cache_key));
      return std::nullopt;
    }
  }
  if (auto next = examination.Next(); auto* run = std::get_if<Examination::NeedRun>(&next)) {
    return backlog_.PushRun(
        {.submission_id = task.submission_id,
         .submitter = task.submitter,
         .work = JobTask{.id = id, .fitted = std::move(run->arguments), .gpu_use = gpu_use},
         .wanted = task.wanted});
  }
  RETURN_IF_ERROR(Finish(task, std::move(examination), ""));
  return std::nullopt;
}

absl::StatusOr<bool> Pipeline::MoveToGpu(const Task& task, const Examination& examination,
                                         std::optional<Task>& next) {
  const std::optional<Examination> moved = examination.OnGpu();
  if (!moved) return false;
  JobTask work = {.id = std::get<JobTask>(task.work).id, .gpu_use = moved->job().gpu_use()};
  if (!examiner_.gpu()) return feed_.HandToGpu(work.id);
  if (auto step = moved->Next(); auto* run = std::get_if<Examination::NeedRun>(&step))
    work.fitted = std::move(run->arguments);
  next.emplace(task).work = std::move(work);
  return true;
}

absl::StatusOr<wire::AwaitedAnswer> Pipeline::Answer(const wire::AwaitedRequest& awaited,
                                                     const std::stop_token& stop) {
  const auto fit = [&](const wire::Job& job) -> absl::StatusOr<wire::Result> {
    const Examination examination(job);
    std::string cache_key;
    ASSIGN_OR_RETURN(wire::Result result,
                     TakeStep(examination, KeyOfNextStep(examination), stop, cache_key));
    // A match stores nothing, and what a limit caused holds only within a submission. A full store
    // is no reason to withhold an answer.
    if (!cache_key.empty() && (awaited.has_b() || awaited.wants_record()) && !HitALimit(result)) {
      const ResultCache::Entry entry = {
          .key = cache_key, .code_sha = job.implementation().code_sha(), .expires = true};
      store_.cache().Put(entry, result).IgnoreError();
    }
    return result;
  };
  return AnswerAwaited(awaited, examiner_, fit, stop);
}

absl::Status Pipeline::Finish(const Task& task, Examination examination,
                              const std::string& cache_key) {
  const int64_t job_id = std::get<JobTask>(task.work).id;
  const v1::Profile profile = examiner_.HelloFor(examination.job()).profile();
  wire::Result result = std::move(examination).Finish(profile);
  const v1::Member member = result.member();
  const absl::Time start = absl::Now();
  ASSIGN_OR_RETURN(const bool finished,
                   store_.submissions().FinishJob(job_id, std::move(result), cache_key));
  metrics_.CountStage(stages::kCommit, absl::Now() - start);
  if (finished) {
    Count(task.submission_id, member);
  } else {
    spdlog::info("submission={} job={} was answered too late", task.submission_id, job_id);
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
