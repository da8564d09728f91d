#include "server/scheduler/examiner.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "server/core/result.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kAttempts = 3;

bool IsWithin(std::string_view module, const std::string& package) {
  return module == package || module.starts_with(package + ".");
}

}  // namespace

absl::Status Examiner::EnsureWorker() {
  if (worker_ && worker_->IsAlive()) return absl::OkStatus();
  worker_.reset();
  ASSIGN_OR_RETURN(worker_, WorkerProcess::Start(options_.worker));
  if (hello_.has_profile()) {
    spdlog::warn("replaced a dead worker");
    metrics_.CountWorkerRestart();
  }
  hello_ = worker_->hello();
  return absl::OkStatus();
}

template <typename Attempt>
std::invoke_result_t<Attempt> Examiner::Retrying(Attempt attempt) {
  for (int tries = 1;; ++tries) {
    const absl::Status started = EnsureWorker();
    std::invoke_result_t<Attempt> result = started.ok() ? attempt() : started;
    if (!absl::IsUnavailable(result.status())) return result;
    worker_.reset();
    if (tries == kAttempts) return result;
  }
}

absl::StatusOr<Examiner::Scanned> Examiner::Scan(const wire::ScanRequest& request,
                                                 const std::stop_token& stop) {
  ChildSpec spec{.timeout = options_.scan_timeout};
  *spec.request.mutable_scan() = request;
  // The syntax trees of a large repository need more room than one model does.
  spec.start.set_memory_bytes(2 * options_.job_memory_bytes);
  for (const v1::Repository& repository : request.repositories()) {
    for (const v1::File& file : repository.files()) spec.readable.insert(file.sha256());
  }
  return Retrying([&]() -> absl::StatusOr<Scanned> {
    Scanned scanned;
    const auto too_many = [&] {
      return scanned.implementations.size() > limits::kJobsPerSubmission;
    };
    const auto consume = [&](wire::JobMessage& message) {
      if (message.has_found())
        scanned.implementations.push_back(std::move(*message.mutable_found()));
      if (message.has_scanned()) scanned.summary = message.scanned();
      return message.has_scanned() || too_many();
    };
    ASSIGN_OR_RETURN(const ChildEnd end, RunChild(*worker_, files_, spec, stop, consume));
    if (end.outcome != v1::OUTCOME_UNSPECIFIED) {
      return absl::AbortedError(absl::StrCat("the process that parsed the files ", end.cause));
    }
    if (too_many()) {
      return absl::OutOfRangeError(absl::StrCat(
          "the submission has over ", limits::kJobsPerSubmission, " implementations. Split it."));
    }
    return scanned;
  });
}

ChildSpec Examiner::SpecFor(const wire::Job& job) const {
  ChildSpec spec{.timeout = absl::Seconds(job.timeout().seconds()) +
                            absl::Nanoseconds(job.timeout().nanos())};
  spec.start.set_memory_bytes(options_.job_memory_bytes);
  for (const std::string& module : job.implementation().imports()) {
    if (std::ranges::any_of(options_.preload, std::bind_front(IsWithin, module))) {
      spec.start.add_preload(module);
    }
  }
  for (const v1::File& file : job.implementation().files()) spec.readable.insert(file.sha256());
  return spec;
}

absl::StatusOr<wire::Answer> Examiner::AnswerOf(const ChildSpec& spec,
                                                const v1::Arguments& arguments,
                                                const std::stop_token& stop) {
  return Retrying([&]() -> absl::StatusOr<wire::Answer> {
    wire::Answer answer;
    const auto consume = [&](wire::JobMessage& message) {
      if (message.has_progress()) answer = std::move(*message.mutable_progress());
      if (message.has_answer()) answer = std::move(*message.mutable_answer());
      return message.has_answer();
    };
    ASSIGN_OR_RETURN(const ChildEnd end, RunChild(*worker_, files_, spec, stop, consume));
    if (end.outcome != v1::OUTCOME_UNSPECIFIED) {
      answer.set_outcome(end.outcome);
      answer.mutable_failure()->set_message(absl::StrCat("the process ", end.cause));
      answer.mutable_failure()->set_log(end.log);
    }
    if (!answer.has_arguments()) *answer.mutable_arguments() = arguments;
    return answer;
  });
}

absl::StatusOr<wire::Result> Examiner::Fit(const wire::Job& job, const std::stop_token& stop) {
  ChildSpec spec = SpecFor(job);
  *spec.request.mutable_fit()->mutable_implementation() = job.implementation();
  ASSIGN_OR_RETURN(const wire::Answer answer,
                   AnswerOf(spec, job.implementation().declaration().arguments(), stop));
  return ResultOfFit(answer);
}

absl::StatusOr<wire::Result> Examiner::Run(const wire::Job& job, const v1::Arguments& arguments,
                                           const std::stop_token& stop) {
  ChildSpec spec = SpecFor(job);
  *spec.request.mutable_run()->mutable_implementation() = job.implementation();
  *spec.request.mutable_run()->mutable_arguments() = arguments;
  ASSIGN_OR_RETURN(const wire::Answer answer, AnswerOf(spec, arguments, stop));
  return ResultOfRun(answer);
}

}  // namespace census
