#include "server/scheduler/examiner.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <spdlog/spdlog.h>

#include "server/core/digest.h"
#include "server/core/families.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kAttempts = 3;

bool IsWithin(std::string_view module, const std::string& package) {
  return module == package || module.starts_with(package + ".");
}

bool IsValid(const wire::Probing& probing) {
  return std::ranges::all_of(probing.probes(), [](const wire::ProbeResult& probe) {
    return !probe.has_output() ||
           (ValidateOutput(probe.output()).ok() && !probe.output().arrays().empty());
  });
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

absl::StatusOr<Examiner::Transcript> Examiner::Transcribe(const ChildSpec& spec,
                                                          const v1::Arguments& arguments,
                                                          const std::stop_token& stop) {
  return Retrying([&]() -> absl::StatusOr<Transcript> {
    Transcript said;
    bool answered = false;
    size_t bytes = 0;
    const auto consume = [&](wire::JobMessage& message) {
      if (!answered) {
        answered = message.has_answer();
        said.answer = std::move(answered ? *message.mutable_answer() : *message.mutable_progress());
        return answered && spec.request.has_fit();
      }
      bytes += message.ByteSizeLong() + sizeof(std::string);
      if (message.has_step()) said.steps.push_back(message.step());
      if (IsValid(message.probed())) said.probing.MergeFrom(message.probed());
      return message.finished() || bytes > limits::kProbeBytes;
    };
    ASSIGN_OR_RETURN(const ChildEnd end, RunChild(*worker_, files_, spec, stop, consume));
    if (answered) {
      said.cause_of_loss = bytes > limits::kProbeBytes ? "returned too much" : end.cause;
    } else {
      said.answer.set_outcome(end.outcome);
      said.answer.mutable_failure()->set_message(absl::StrCat("the process ", end.cause));
      said.answer.mutable_failure()->set_log(end.log);
    }
    if (!said.answer.has_arguments()) *said.answer.mutable_arguments() = arguments;
    return said;
  });
}

absl::StatusOr<wire::Result> Examiner::Fit(const wire::Job& job, const std::stop_token& stop) {
  ChildSpec spec = SpecFor(job);
  *spec.request.mutable_fit()->mutable_implementation() = job.implementation();
  ASSIGN_OR_RETURN(const Transcript said,
                   Transcribe(spec, job.implementation().declaration().arguments(), stop));
  return ResultOfFit(said.answer);
}

absl::StatusOr<Examiner::Ran> Examiner::Run(const wire::Job& job, const v1::Arguments& arguments,
                                            const std::stop_token& stop) {
  ChildSpec spec = SpecFor(job);
  wire::RunRequest& request = *spec.request.mutable_run();
  *request.mutable_implementation() = job.implementation();
  *request.mutable_arguments() = arguments;
  ASSIGN_OR_RETURN(Transcript said, Transcribe(spec, arguments, stop));
  Ran ran{.result = ResultOfRun(said.answer), .probing = std::move(said.probing)};
  if (ran.result.member().outcome() != v1::OUTCOME_COMPARED) return ran;

  // A step that kills its process costs only itself: another process takes the rest.
  request.set_task(wire::TASK_PROBES);
  for (int losses = 1; !said.cause_of_loss.empty(); ++losses) {
    ran.result.set_incomplete(true);
    const std::string lost = said.steps.empty() ? std::string(kWeightsStep) : said.steps.back();
    const bool give_up = lost == kWeightsStep || losses == kAttempts;
    if (IsEssentialStep(lost)) {
      ran.probing.add_doubts(
          absl::StrCat("in the probe '", lost, "', the process ", said.cause_of_loss));
    }
    if (give_up) break;
    request.mutable_skip()->Add(said.steps.begin(), said.steps.end());
    ASSIGN_OR_RETURN(said, Transcribe(spec, arguments, stop));
    ran.probing.MergeFrom(said.probing);
    if (said.answer.outcome() != v1::OUTCOME_UNSPECIFIED)
      said.cause_of_loss = "failed to load it again";
  }
  RecordProbing(ran.probing, ran.result);
  return ran;
}

absl::StatusOr<wire::Probing> Examiner::Probe(const wire::Job& job, const wire::RunRequest& request,
                                              const std::stop_token& stop) {
  ChildSpec spec = SpecFor(job);
  *spec.request.mutable_run() = request;
  *spec.request.mutable_run()->mutable_implementation() = job.implementation();
  ASSIGN_OR_RETURN(Transcript said, Transcribe(spec, request.arguments(), stop));
  return std::move(said.probing);
}

}  // namespace census
