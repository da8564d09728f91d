#include "server/examiner/examiner.h"

#include <algorithm>
#include <cerrno>
#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "server/core/packing.h"
#include "server/core/result.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// Planning and observing each build and call an implementation far more often than a run does.
constexpr int kRunsPerComparisonStep = 5;
// The last to be imported are the outermost, and bring the others along.
constexpr size_t kMostLateImports = 200;

bool IsWithin(std::string_view module, const std::string& package) {
  return module == package || module.starts_with(package + ".");
}

// A worker imports outside the sandbox, and for all later jobs. These run programs or change
// settings.
bool IsForTestsOrCommands(std::string_view module) {
  const std::vector<std::string_view> parts = absl::StrSplit(module, '.');
  return std::ranges::any_of(parts, [](std::string_view part) {
    return part == "__main__" || part == "conftest" || part == "cli" || part.starts_with("test");
  });
}

absl::Status CheckRoomForScratch() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error || std::filesystem::space(folder, error).available >= limits::kMiB)
    return absl::OkStatus();
  return absl::ResourceExhaustedError("the server's disk is full in " + folder.string());
}

bool FoundTheDiskFull(const wire::Answer& answer) {
  return answer.failure().exception() == "OSError" &&
         answer.failure().message().starts_with(absl::StrCat("[Errno ", ENOSPC, "]"));
}

absl::Status ValidateFound(const wire::Implementation& found, const wire::ScanRequest& scan) {
  if (found.repository_index() < 0 || found.repository_index() >= scan.repositories_size())
    return absl::InternalError("the scan named a repository that doesn't exist");
  return absl::OkStatus();
}

void OmitLongNames(const wire::ScanRequest& scan, wire::Scanned& scanned) {
  for (wire::Implementation& found : std::exchange(*scanned.mutable_implementations(), {})) {
    if (found.symbol().size() <= limits::kNameBytes) {
      *scanned.add_implementations() = std::move(found);
      continue;
    }
    v1::Omission& omission = *scanned.mutable_summary()->add_omissions();
    omission.set_repository(scan.repositories(found.repository_index()).name());
    omission.set_path(found.path());
    omission.set_reason(absl::StrCat("the definition on line ", found.line(),
                                     " has a name of over ", limits::kNameBytes, " bytes"));
  }
}

}  // namespace

absl::Status TooManyImplementations() {
  return absl::OutOfRangeError(absl::StrCat("the submission has over ", limits::kJobsPerSubmission,
                                            " implementations. Split it."));
}

Examiner::Examiner(const Options& options, FileSource files)
    : options_(options),
      stored_(std::move(files)),
      files_(std::bind_front(&Examiner::ReadFile, this)),
      runner_(options.runner) {}

absl::Status Examiner::EnsureReady() {
  RETURN_IF_ERROR(EnsureWorker());
  return CheckRoomForScratch();
}

absl::Status Examiner::UseGpu(const std::optional<wire::Gpu>& gpu, const Examiner* model) {
  gpu_ = gpu;
  runner_.UseGpu(gpu);
  if (!gpu) return absl::OkStatus();
  ASSIGN_OR_RETURN(gpu_name_, model != nullptr ? model->gpu_name_ : runner_.TryGpu());
  return absl::OkStatus();
}

wire::GpuUse Examiner::GpuUseOf(const wire::Job& job) const {
  if (!gpu_ || job.device() == v1::DEVICE_CPU) return wire::GPU_USE_UNSPECIFIED;
  const bool is_asked_for = job.device() == v1::DEVICE_CUDA || options_.prefers_gpu;
  return std::max(job.gpu_use(), is_asked_for ? wire::GPU_USE_CALLS : wire::GPU_USE_UNSPECIFIED);
}

wire::Hello Examiner::HelloFor(const wire::Job& job) const {
  wire::Hello hello = runner_.hello();
  if (GpuUseOf(job) != wire::GPU_USE_UNSPECIFIED) hello.mutable_profile()->set_device(gpu_name_);
  return hello;
}

wire::Hello Examiner::HelloFor(v1::Device device) const {
  wire::Job job;
  job.set_device(device);
  return HelloFor(job);
}

absl::Status Examiner::ReadFile(const std::string& sha256, ChunkSink sink) const {
  const auto attached = attached_.find(sha256);
  return attached == attached_.end() ? stored_(sha256, sink)
                                     : sink(attached->second, /*last=*/true);
}

absl::Status Examiner::Persist(absl::FunctionRef<absl::StatusOr<Ending>(Recovery)> attempt) {
  Attempts attempts;
  for (Recovery recovery = Recovery::kNone;;) {
    const absl::Status started = EnsureWorker();
    const absl::StatusOr<Ending> ending = started.ok() ? attempt(recovery) : started;
    if (!ending.ok()) {
      if (!absl::IsUnavailable(ending.status())) return ending.status();
      runner_.DropWorker();
      RETURN_IF_ERROR(CheckRoomForScratch());
    }
    recovery = attempts.Decide(ending.value_or(Ending{.worker_failed = true}));
    if (recovery == Recovery::kNone) return ending.status();
  }
}

absl::StatusOr<wire::Scanned> Examiner::Scan(const wire::ScanRequest& scan,
                                             const std::stop_token& stop) {
  Runner::Request request{.spec = {.timeout = options_.scan_timeout}};
  *request.spec.request.mutable_scan() = scan;
  for (const v1::Repository& repository : scan.repositories()) {
    for (const v1::File& file : repository.files()) request.spec.readable.insert(file.sha256());
  }
  wire::Scanned scanned;
  RETURN_IF_ERROR(Persist([&](Recovery /*recovery*/) -> absl::StatusOr<Ending> {
    scanned.Clear();
    size_t bytes = 0;
    absl::Status problem;
    const auto consume = [&](wire::ChildMessage& message) {
      bytes += message.SpaceUsedLong();
      if (message.has_scanned()) *scanned.mutable_summary() = message.scanned();
      if (message.has_found()) {
        problem = ValidateFound(message.found(), scan);
        Pack(*scanned.add_implementations() = std::move(*message.mutable_found()));
      }
      if (scanned.implementations_size() > limits::kJobsPerSubmission)
        problem = TooManyImplementations();
      if (bytes > limits::kScanBytes) {
        problem = absl::OutOfRangeError(absl::StrCat("the submission's implementations take over ",
                                                     limits::kScanBytes / limits::kMiB,
                                                     " MiB to describe. Split it."));
      }
      return problem.ok();
    };
    ASSIGN_OR_RETURN(const ChildEnd end, runner_.Serve(request, files_, stop, consume));
    RETURN_IF_ERROR(problem);
    if (end.outcome != v1::OUTCOME_UNSPECIFIED) {
      return absl::Status(
          end.was_killed ? absl::StatusCode::kUnavailable : absl::StatusCode::kOutOfRange,
          absl::StrCat("the process that parsed the files ", end.cause));
    }
    return Ending();
  }));
  OmitLongNames(scan, scanned);
  return scanned;
}

void Examiner::AddPreloads(const google::protobuf::RepeatedPtrField<std::string>& modules,
                           std::vector<std::string>& preloads) const {
  std::ranges::copy_if(modules, std::back_inserter(preloads), [&](const std::string& module) {
    return module.size() <= limits::kNameBytes &&
           std::ranges::any_of(options_.preload, std::bind_front(IsWithin, module)) &&
           !IsForTestsOrCommands(module);
  });
}

Runner::Request Examiner::RequestFor(const wire::Job& job) const {
  Runner::Request request{.spec = {.timeout = absl::Seconds(job.timeout().seconds()) +
                                              absl::Nanoseconds(job.timeout().nanos())},
                          .submitter = job.source().submitter()};
  AddPreloads(job.implementation().imports(), request.preload);
  for (const v1::File& file : job.implementation().files())
    request.spec.readable.insert(file.sha256());
  // The fit may run the code that constructs it.
  for (const std::string& sha256 : job.implementation().witnesses())
    request.spec.readable.insert(sha256);
  return request;
}

Runner::Request Examiner::RunRequestFor(const wire::Job& job, const wire::RunRequest& run) const {
  Runner::Request request = RequestFor(job);
  wire::RunRequest& own = *request.spec.request.mutable_run() = run;
  *own.mutable_implementation() = job.implementation();
  own.mutable_implementation()->clear_definition();
  own.mutable_implementation()->clear_helpers();
  // Only code that can't do without is planned on a GPU.
  if (run.purpose() != wire::PURPOSE_PLAN || GpuUseOf(job) == wire::GPU_USE_EVERYTHING)
    request.spec.request.set_gpu_use(GpuUseOf(job));
  return request;
}

absl::StatusOr<Ending> Examiner::Listen(Runner::Request request, const std::stop_token& stop,
                                        Transcript& said) {
  said = {};
  // Only once, in case one of them ends the worker.
  std::ranges::move(std::exchange(imported_late_, {}), std::back_inserter(request.preload));
  const auto consume = [&](wire::ChildMessage& message) { return said.Add(message); };
  ASSIGN_OR_RETURN(ChildEnd end, runner_.Serve(request, files_, stop, consume));
  AddPreloads(end.finished.imported(), imported_late_);
  imported_late_.resize(std::min(imported_late_.size(), kMostLateImports));
  if (!said.is_answered) {
    if (end.outcome == v1::OUTCOME_UNSPECIFIED)
      end = {.outcome = v1::OUTCOME_CRASHED, .cause = "finished without an answer"};
    said.answer.set_outcome(end.outcome);
    said.answer.mutable_failure()->set_message(absl::StrCat("the process ", end.cause));
    said.answer.mutable_failure()->set_log(end.log);
  } else if (said.cause_of_loss.empty()) {
    said.cause_of_loss = end.cause;
  }
  const bool failed =
      said.answer.outcome() != v1::OUTCOME_UNSPECIFIED || !said.cause_of_loss.empty();
  return Ending{.is_tainted = failed && request.spec.request.has_run() && runner_.ReportFailure(),
                .was_killed = end.was_killed,
                .lost_probes = request.spec.request.has_run() && said.CanContinue()};
}

absl::StatusOr<Transcript> Examiner::Transcribe(Runner::Request request,
                                                const v1::Arguments& arguments,
                                                const std::stop_token& stop) {
  // One for each child whose word stands.
  std::vector<Transcript> said(1);
  RETURN_IF_ERROR(Persist([&](Recovery recovery) {
    if (recovery == Recovery::kRemainingProbes) {
      for (const wire::ProbeGroup& group : said.back().groups)
        request.spec.request.mutable_run()->add_skip(group.name());
      said.emplace_back();
    }
    return Listen(request, stop, said.back());
  }));
  if (FoundTheDiskFull(said.back().answer) && !CheckRoomForScratch().ok()) {
    // The job is to blame only if there is room once its own files are gone.
    runner_.DropWorker();
    RETURN_IF_ERROR(CheckRoomForScratch());
  }
  Transcript whole = std::move(said.front());
  whole.NoteLoss();
  for (Transcript& later : said | std::views::drop(1)) whole.Continue(std::move(later));
  if (!whole.answer.has_arguments()) *whole.answer.mutable_arguments() = arguments;
  return whole;
}

absl::StatusOr<wire::Result> Examiner::Fit(const wire::Job& job, const std::stop_token& stop) {
  Runner::Request request = RequestFor(job);
  *request.spec.request.mutable_fit()->mutable_implementation() = job.implementation();
  if (GpuUseOf(job) == wire::GPU_USE_EVERYTHING) request.spec.request.set_gpu_use(GpuUseOf(job));
  ASSIGN_OR_RETURN(const Transcript said,
                   Transcribe(request, job.implementation().declaration().arguments(), stop));
  return ResultOfFit(said.answer);
}

absl::StatusOr<Examiner::Ran> Examiner::Run(const wire::Job& job, const v1::Arguments& arguments,
                                            const std::stop_token& stop, ProbeOptions options) {
  wire::RunRequest run;
  run.set_as_given(options.as_given);
  run.set_by_order(options.by_order);
  run.set_with_layout(options.with_layout);
  *run.mutable_arguments() = arguments;
  ASSIGN_OR_RETURN(Transcript said, Transcribe(RunRequestFor(job, run), arguments, stop));
  Ran ran{.result = ResultOfRun(said.answer), .probing = std::move(said.probing)};
  if (ran.result.member().outcome() != v1::OUTCOME_COMPARED) return ran;
  ran.result.set_incomplete(said.lost_probes);
  RecordProbes(ran.probing, ran.result);
  return ran;
}

absl::StatusOr<Transcript> Examiner::Explain(const wire::Job& job, const wire::RunRequest& run,
                                             const std::stop_token& stop) {
  Runner::Request request = RunRequestFor(job, run);
  if (run.purpose() == wire::PURPOSE_PLAN || run.purpose() == wire::PURPOSE_OBSERVE)
    request.spec.timeout *= kRunsPerComparisonStep;
  return Transcribe(std::move(request), run.arguments(), stop);
}

}  // namespace census
