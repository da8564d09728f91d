#include "server/examiner/pool.h"

#include <algorithm>
#include <future>
#include <numeric>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

using Examiners = std::vector<std::unique_ptr<Examiner>>;

// The rest is for the CUDA contexts, which no share covers.
constexpr double kSharedMemory = 0.9;

absl::Status Resize(size_t size, const PoolOptions& options, const FileSource& files,
                    Examiners& examiners) {
  while (examiners.size() < size)
    examiners.push_back(std::make_unique<Examiner>(options.examiner, files));
  examiners.resize(size);
  std::vector<std::future<absl::Status>> starts;
  for (const auto& examiner : examiners)
    starts.push_back(std::async(std::launch::async, &Examiner::EnsureWorker, examiner.get()));
  absl::Status status;
  for (auto& started : starts) status.Update(started.get());
  return status;
}

absl::Status MoveToGpus(const PoolOptions& options, const FileSource& files, Examiners& examiners) {
  const wire::Hello hello = examiners.front()->HelloFor(v1::DEVICE_CPU);
  if (hello.gpu_count() == 0) return absl::FailedPreconditionError(hello.no_gpu_reason());
  std::vector<int> gpus = options.device.gpus;
  if (gpus.empty()) {
    gpus.resize(hello.gpu_count());
    std::iota(gpus.begin(), gpus.end(), 0);
  }
  if (const int last = std::ranges::max(gpus); last >= hello.gpu_count()) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no GPU ", last, ": the last is ", hello.gpu_count() - 1));
  }
  RETURN_IF_ERROR(Resize(std::max(examiners.size(), gpus.size() * options.workers_per_gpu), options,
                         files, examiners));
  const size_t sharers = (examiners.size() + gpus.size() - 1) / gpus.size();
  for (size_t index = 0; index < examiners.size(); ++index) {
    wire::Gpu gpu;
    gpu.set_index(gpus[index % gpus.size()]);
    gpu.set_memory_share(
        options.gpu_memory_share.value_or(kSharedMemory / static_cast<double>(sharers)));
    const Examiner* model = index < gpus.size() ? nullptr : examiners[index % gpus.size()].get();
    RETURN_IF_ERROR(examiners[index]->UseGpu(gpu, model));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DeviceChoice> ParseDeviceChoice(std::string_view text) {
  if (text == "auto") return DeviceChoice{};
  if (text == "cpu") return DeviceChoice{.device = v1::DEVICE_CPU};
  DeviceChoice choice{.device = v1::DEVICE_CUDA};
  if (text == "cuda") return choice;
  absl::Status invalid = absl::InvalidArgumentError(absl::StrCat(
      "'", text, "' is not auto, cpu, cuda, or a list of different GPUs such as cuda:0,1"));
  if (!absl::ConsumePrefix(&text, "cuda:")) return invalid;
  for (const std::string_view number : absl::StrSplit(text, ',')) {
    int index = 0;
    if (!absl::SimpleAtoi(number, &index) || index < 0 ||
        std::ranges::count(choice.gpus, index) > 0)
      return invalid;
    choice.gpus.push_back(index);
  }
  return choice;
}

absl::StatusOr<Pool> StartPool(const PoolOptions& options, const FileSource& files) {
  const v1::Device device = options.device.device;
  Pool pool;
  RETURN_IF_ERROR(
      Resize(device == v1::DEVICE_CUDA ? 1 : options.workers, options, files, pool.examiners));
  if (device == v1::DEVICE_CPU) return pool;

  const absl::Status moved = MoveToGpus(options, files, pool.examiners);
  if (moved.ok()) return pool;
  if (device == v1::DEVICE_CUDA) {
    return absl::FailedPreconditionError(
        absl::StrCat("--device cuda needs a usable GPU, but ", moved.message()));
  }
  pool.no_gpu_reason = moved.message();
  for (const auto& examiner : pool.examiners) RETURN_IF_ERROR(examiner->UseGpu(std::nullopt));
  RETURN_IF_ERROR(Resize(options.workers, options, files, pool.examiners));
  return pool;
}

}  // namespace census
