#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "server/core/limits.h"
#include "server/metrics/metrics.h"
#include "server/scheduler/child.h"
#include "server/scheduler/worker_process.h"

namespace census {

// Scans, fits and runs on one worker, and replaces that worker when it dies. Not thread-safe.
//
// What submitted code does is in the results. An error is CANCELLED, or a fault of the service that
// outlasted the retries.
class Examiner {
 public:
  struct Options {
    WorkerProcess::Options worker;
    int64_t job_memory_bytes = 2048 * limits::kMiB;
    absl::Duration scan_timeout = absl::Minutes(15);
    // A worker imports one of these for good when a job first needs it. Jobs import the rest.
    std::vector<std::string> preload = {"einops", "scipy",       "timm",
                                        "torch",  "torchvision", "transformers"};
  };

  struct Scanned {
    std::vector<wire::Implementation> implementations;
    wire::ScanSummary summary;
  };

  struct Ran {
    wire::Result result;
    // With all values, where the result keeps only their start.
    wire::Probing probing;
  };

  Examiner(Options options, Files& files, Metrics& metrics)
      : options_(std::move(options)), files_(files), metrics_(metrics) {}

  // Starts a worker, unless a live one is there.
  absl::Status EnsureWorker();

  // Requires that EnsureWorker has succeeded once.
  const wire::Hello& hello() const { return hello_; }

  absl::StatusOr<Scanned> Scan(const wire::ScanRequest& request, const std::stop_token& stop);
  absl::StatusOr<wire::Result> Fit(const wire::Job& job, const std::stop_token& stop);
  absl::StatusOr<Ran> Run(const wire::Job& job, const v1::Arguments& arguments,
                          const std::stop_token& stop);
  // For a task other than the run itself. `request` needs no implementation.
  absl::StatusOr<wire::Probing> Probe(const wire::Job& job, const wire::RunRequest& request,
                                      const std::stop_token& stop);

 private:
  // What one child said.
  struct Transcript {
    wire::Answer answer;
    wire::Probing probing;
    std::vector<std::string> steps;
    // How it ended, if that was after its answer and in the last of its steps.
    std::string cause_of_loss;
  };

  ChildSpec SpecFor(const wire::Job& job) const;
  // Calls `attempt` again, with a new worker, if the worker failed.
  template <typename Attempt>
  std::invoke_result_t<Attempt> Retrying(Attempt attempt);
  absl::StatusOr<Transcript> Transcribe(const ChildSpec& spec, const v1::Arguments& arguments,
                                        const std::stop_token& stop);

  const Options options_;
  Files& files_;
  Metrics& metrics_;
  std::unique_ptr<WorkerProcess> worker_;
  wire::Hello hello_;
};

}  // namespace census
