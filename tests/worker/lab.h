// A real worker, without a server around it.

#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <absl/strings/str_cat.h>

#include "proto/support/sha256.h"
#include "server/core/examination.h"
#include "server/core/packing.h"
#include "server/core/result.h"
#include "server/examiner/pool.h"

namespace census {

class Lab {
 public:
  static PoolOptions Options(v1::Device device, bool reuse) {
    PoolOptions options{.device = {.device = device}, .workers_per_gpu = 1};
    Runner::Options& runner = options.examiner.runner;
    runner.worker.program =
        std::filesystem::read_symlink("/proc/self/exe").replace_filename("census-worker");
    runner.reuse = reuse;
    options.examiner.prefers_gpu = device == v1::DEVICE_CUDA;
    runner.job_memory_bytes = 512 * limits::kMiB;
    return options;
  }

  explicit Lab(const PoolOptions& options)
      : pool_(StartPool(options, [this](const std::string& sha256, ChunkSink sink) {
          return sink(files_.at(sha256), true);
        })) {}

  absl::Status status() const { return pool_.status(); }
  Examiner& examiner() { return *pool_.value().examiners.front(); }

  // Scans, fits and runs `Layer` in this file.
  v1::Member Examine(const std::string& content, const std::string& path = "model.py",
                     v1::Device device = v1::DEVICE_UNSPECIFIED) {
    wire::Job job = Find(content, path);
    job.set_device(device);
    Examination examination(job);
    while (!examination.IsDone()) {
      const auto next = examination.Next();
      const auto* run = std::get_if<Examination::NeedRun>(&next);
      examination.Record(
          run == nullptr ? examiner().Fit(examination.job(), {}).value()
                         : examiner().Run(examination.job(), run->arguments, {}).value().result);
      if (auto moved = examination.OnGpu(); moved && examiner().gpu())
        examination = *std::move(moved);
    }
    const v1::Profile profile = examiner().HelloFor(examination.job()).profile();
    return std::move(examination).Finish(profile).member();
  }

  // Runs a function of one array `x`, with this body and no fit.
  v1::Member Call(const std::string& body, const std::string& submitter = "",
                  const std::string& dtype = "float32") {
    wire::Job job =
        Find(absl::StrCat("import os, sys, torch\ndef Layer(x):\n    ", body, "\n"), "model.py");
    job.mutable_source()->set_submitter(submitter);
    v1::Arguments arguments;
    v1::Argument& x = *arguments.add_call();
    x.set_name("x");
    x.mutable_value()->mutable_array()->add_shape(8);
    x.mutable_value()->mutable_array()->set_dtype(dtype);
    return Run(job, arguments);
  }

  // The number that a Python expression gives in a run.
  double Evaluate(const std::string& expression, const std::string& submitter = "") {
    const v1::Member member = Call("return " + expression, submitter);
    if (member.has_failure()) throw std::runtime_error(member.failure().message());
    return member.output().values(0);
  }

 private:
  wire::Job Find(const std::string& content, const std::string& path) {
    wire::ScanRequest scan;
    scan.add_names("Layer");
    v1::File& file = *scan.add_repositories()->add_files();
    file.set_path(path);
    file.set_sha256(Sha256().Add(content).Finish());
    files_[file.sha256()] = content;
    wire::Implementation found = examiner().Scan(scan, {}).value().implementations().at(0);
    if (const absl::Status status = Unpack(found); !status.ok())
      throw std::runtime_error(status.ToString());
    wire::Job job = JobFor(std::move(found), scan.repositories(0));
    job.mutable_timeout()->set_seconds(120);
    return job;
  }

  v1::Member Run(const wire::Job& job, const v1::Arguments& arguments) {
    v1::Member member = examiner().Run(job, arguments, {}).value().result.member();
    EnterInCensus(job.implementation(), examiner().HelloFor(job).profile(), member);
    return member;
  }

  std::map<std::string, std::string> files_;
  absl::StatusOr<Pool> pool_;
};

}  // namespace census
