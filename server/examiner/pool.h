// Starts the workers, and gives them their devices.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/examiner/examiner.h"

namespace census {

// What --device says.
struct DeviceChoice {
  // Unspecified means a GPU if one is usable, for the jobs that need one.
  v1::Device device = v1::DEVICE_UNSPECIFIED;
  // By default, all.
  std::vector<int> gpus;
};

// From auto, cpu, cuda or cuda:N,…
absl::StatusOr<DeviceChoice> ParseDeviceChoice(std::string_view text);

struct PoolOptions {
  Examiner::Options examiner;
  DeviceChoice device;
  // Unless the device is CUDA. Where there are GPUs, at least as many as those get.
  int workers = 1;
  int workers_per_gpu = 2;
  // By default, equal shares of 90%.
  std::optional<double> gpu_memory_share;
};

struct Pool {
  // At least one, each with a warm worker.
  std::vector<std::unique_ptr<Examiner>> examiners;
  // Set if the choice was left open, and fell on the CPU.
  std::string no_gpu_reason;
};

// Returns FAILED_PRECONDITION, with the reason, if a GPU that was asked for can't be used.
absl::StatusOr<Pool> StartPool(const PoolOptions& options, const FileSource& files);

}  // namespace census
