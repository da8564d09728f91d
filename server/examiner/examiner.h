#pragma once

#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "server/core/transcript.h"
#include "server/examiner/recovery.h"
#include "server/examiner/runner.h"

namespace census {

absl::Status TooManyImplementations();

// As in RunRequest.
struct ProbeOptions {
  bool as_given = false;
  bool by_order = false;
  bool with_layout = false;
};

// Scans, fits and runs on one worker, and replaces that worker when it dies. Not thread-safe.
//
// What submitted code does is in the results. An error is CANCELLED, OUT_OF_RANGE for files that
// are too much to scan, or a fault of the service that outlasted the retries.
class Examiner {
 public:
  struct Options {
    Runner::Options runner;
    absl::Duration scan_timeout = absl::Minutes(15);
    // A job that names no device runs on the GPU, whether it needs one or not.
    bool prefers_gpu = false;
    // A worker imports one of these for good when a job first needs it. Jobs import the rest.
    std::vector<std::string> preload = {"einops", "huggingface_hub", "scipy",        "timm",
                                        "torch",  "torchvision",     "transformers", "triton"};
  };

  struct Ran {
    wire::Result result;
    // With all values, where the result keeps only their start.
    wire::Probing probing;
  };

  // By hash.
  using Contents = std::map<std::string, std::string>;

  Examiner(const Options& options, FileSource files);
  Examiner(const Examiner&) = delete;
  Examiner& operator=(const Examiner&) = delete;

  absl::Status EnsureWorker() { return runner_.EnsureWorker(); }
  // The same, and checks that a job would have room for its files.
  absl::Status EnsureReady();
  // As in Runner. Requires a worker. With `model`, which has tried that GPU, it starts no child.
  absl::Status UseGpu(const std::optional<wire::Gpu>& gpu, const Examiner* model = nullptr);

  // Lets jobs read these as if they were stored, until the next call.
  void SetAttachedFiles(Contents contents) { attached_ = std::move(contents); }

  // The worker's, with the profile that a job gets. These require that EnsureWorker has succeeded
  // once.
  wire::Hello HelloFor(const wire::Job& job) const;
  wire::Hello HelloFor(v1::Device device) const;
  const std::optional<wire::Gpu>& gpu() const { return gpu_; }
  bool reuses() const { return runner_.reuses(); }
  Usage TakeUsage() { return runner_.TakeUsage(); }

  // Returns the implementations that the request asks for, packed, and the names that it lacks.
  absl::StatusOr<wire::Scanned> Scan(const wire::ScanRequest& scan, const std::stop_token& stop);
  // Returns a member with arguments and no outcome yet, or with the failure that got furthest.
  absl::StatusOr<wire::Result> Fit(const wire::Job& job, const std::stop_token& stop);
  // Returns a member with its outcome and, if that is COMPARED, its probes, findings and family.
  absl::StatusOr<Ran> Run(const wire::Job& job, const v1::Arguments& arguments,
                          const std::stop_token& stop, ProbeOptions options = {});
  // Returns what a child says for any other purpose than the recorded run. `run` needs no
  // implementation.
  absl::StatusOr<Transcript> Explain(const wire::Job& job, const wire::RunRequest& run,
                                     const std::stop_token& stop);

 private:
  wire::GpuUse GpuUseOf(const wire::Job& job) const;
  // Adds those of the modules that a worker may import for good.
  void AddPreloads(const google::protobuf::RepeatedPtrField<std::string>& modules,
                   std::vector<std::string>& preloads) const;
  Runner::Request RequestFor(const wire::Job& job) const;
  Runner::Request RunRequestFor(const wire::Job& job, const wire::RunRequest& run) const;
  // Calls `attempt`, with the recovery that led to it, until Attempts::Decide asks for none. An
  // attempt says by UNAVAILABLE that its worker failed.
  absl::Status Persist(absl::FunctionRef<absl::StatusOr<Ending>(Recovery)> attempt);
  // Returns what the children of a fit or a run said. A failure that names none gets `arguments`.
  absl::StatusOr<Transcript> Transcribe(Runner::Request request, const v1::Arguments& arguments,
                                        const std::stop_token& stop);
  absl::StatusOr<Ending> Listen(Runner::Request request, const std::stop_token& stop,
                                Transcript& said);
  absl::Status ReadFile(const std::string& sha256, ChunkSink sink) const;

  const Options options_;
  const FileSource stored_;
  const FileSource files_;
  Contents attached_;
  Runner runner_;
  std::optional<wire::Gpu> gpu_;
  std::string gpu_name_;
  // What the last child had to import itself, since libraries put off much until it is used.
  std::vector<std::string> imported_late_;
};

}  // namespace census
