// Decides which process a request goes to, and keeps a worker alive to fork them.
//
// Scans and fits always get a fresh child: a code sha must come from a process that no submitted
// code has run in, and failed attempts must not touch the recorded run. Runs get one too, or else
// the reused child.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/core/limits.h"
#include "server/core/stages.h"
#include "server/examiner/child.h"
#include "server/examiner/worker_process.h"

namespace census {

// What a worker has done, for the metrics.
struct Usage {
  int worker_restarts = 0;
  // Reused children that were ended, by the reason.
  std::map<std::string, int> replacements;
  std::map<Stage, absl::Duration> stages;
  // Of runs.
  double gpu_seconds = 0;
  std::optional<int64_t> gpu_memory_bytes;
};

// Errors are as for Child. Not thread-safe.
class Runner {
 public:
  struct Options {
    WorkerProcess::Options worker;
    int64_t job_memory_bytes = 2048 * limits::kMiB;
    bool reuse = false;
    int jobs_per_child = 1000;
  };

  struct Request {
    ChildSpec spec;
    // Modules for the worker to import for good.
    std::vector<std::string> preload;
    std::string submitter;
  };

  explicit Runner(Options options) : options_(std::move(options)) {}

  // Starts a worker, unless a live one is there.
  absl::Status EnsureWorker();
  // For when it has failed.
  void DropWorker();

  // Gives that GPU, or none, to the steps that ask for one.
  void UseGpu(std::optional<wire::Gpu> gpu) { gpu_ = std::move(gpu); }
  // Starts a child on it. Returns its name, or FAILED_PRECONDITION with the reason why it can't be
  // used. Requires a worker.
  absl::StatusOr<std::string> TryGpu();

  // Requires a worker.
  absl::StatusOr<ChildEnd> Serve(const Request& request, const FileSource& files,
                                 const std::stop_token& stop, MessageSink consume);

  // Ends the reused child after its request failed. Returns whether it had served others before, so
  // that they may be to blame.
  bool ReportFailure();

  bool reuses() const { return options_.reuse; }
  // Requires that EnsureWorker has succeeded once.
  const wire::Hello& hello() const { return hello_; }
  Usage TakeUsage() { return std::exchange(usage_, {}); }

 private:
  wire::StartChild StartFor(const Request& request) const;
  absl::Status EnsureReusedChild(const Request& request);
  void Replace(const std::string& reason);

  const Options options_;
  std::optional<wire::Gpu> gpu_;
  std::unique_ptr<WorkerProcess> worker_;
  wire::Hello hello_;
  // Declared after the worker, which must outlive it.
  std::unique_ptr<Child> reused_;
  std::string submitter_;
  bool reused_has_gpu_ = false;
  int served_ = 0;
  Usage usage_;
};

}  // namespace census
