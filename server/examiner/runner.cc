#include "server/examiner/runner.h"

#include <algorithm>

#include <absl/time/clock.h>

#include "server/core/status_macros.h"
#include "server/examiner/stage_clock.h"

namespace census {

absl::Status Runner::EnsureWorker() {
  if (worker_ && worker_->IsAlive()) return absl::OkStatus();
  DropWorker();
  auto started = WorkerProcess::Start(options_.worker);
  // A code that comes from errno, such as NOT_FOUND, would mean something else to our callers.
  if (!started.ok()) return absl::UnavailableError(started.status().message());
  worker_ = *std::move(started);
  if (hello_.has_profile()) ++usage_.worker_restarts;
  hello_ = worker_->hello();
  return absl::OkStatus();
}

void Runner::DropWorker() {
  reused_.reset();
  worker_.reset();
}

absl::StatusOr<std::string> Runner::TryGpu() {
  Request trial;
  trial.spec.request.set_gpu_use(wire::GPU_USE_CALLS);
  ASSIGN_OR_RETURN(const std::unique_ptr<Child> child, Child::Start(*worker_, StartFor(trial)));
  return child->gpu_name();
}

wire::StartChild Runner::StartFor(const Request& request) const {
  wire::StartChild start;
  // The syntax trees of a large repository need more room than one model does.
  start.set_memory_bytes((request.spec.request.has_scan() ? 2 : 1) * options_.job_memory_bytes);
  start.mutable_preload()->Add(request.preload.begin(), request.preload.end());
  if (gpu_ && request.spec.request.gpu_use() != wire::GPU_USE_UNSPECIFIED)
    *start.mutable_gpu() = *gpu_;
  return start;
}

absl::Status Runner::EnsureReusedChild(const Request& request) {
  wire::StartChild start = StartFor(request);
  if (reused_ && (!reused_->alive() || reused_has_gpu_ != start.has_gpu())) Replace("state");
  if (reused_ && served_ > 0 && submitter_ != request.submitter) Replace("submitter");
  if (reused_ && served_ >= options_.jobs_per_child) Replace("jobs");
  submitter_ = request.submitter;
  if (reused_) return absl::OkStatus();
  start.set_reuse(true);
  reused_has_gpu_ = start.has_gpu();
  served_ = 0;
  ASSIGN_OR_RETURN(reused_, Child::Start(*worker_, start));
  return absl::OkStatus();
}

void Runner::Replace(const std::string& reason) {
  reused_.reset();
  ++usage_.replacements[reason];
}

bool Runner::ReportFailure() {
  if (!reused_) return false;
  Replace("failure");
  return served_ > 1;
}

absl::StatusOr<ChildEnd> Runner::Serve(const Request& request, const FileSource& files,
                                       const std::stop_token& stop, MessageSink consume) {
  const absl::Time start = absl::Now();
  StageClock clock(request.spec.request, usage_.stages);
  std::unique_ptr<Child> fresh;
  if (reuses() && request.spec.request.has_run()) {
    RETURN_IF_ERROR(EnsureReusedChild(request));
    ++served_;
  } else {
    ASSIGN_OR_RETURN(fresh, Child::Start(*worker_, StartFor(request)));
  }
  clock.Begin();
  const auto hear = [&](wire::ChildMessage& message) {
    clock.Hear(message);
    return consume(message);
  };
  ASSIGN_OR_RETURN(ChildEnd end, (fresh ? fresh : reused_)->Serve(request.spec, files, stop, hear));
  if (request.spec.request.has_run() &&
      request.spec.request.gpu_use() != wire::GPU_USE_UNSPECIFIED) {
    usage_.gpu_seconds += absl::ToDoubleSeconds(absl::Now() - start);
    usage_.gpu_memory_bytes = std::max<int64_t>(end.finished.gpu_memory_bytes(), 0);
  }
  return end;
}

}  // namespace census
