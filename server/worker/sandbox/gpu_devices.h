// The device files that CUDA needs. Those for display, profiling and partitioning are not among
// them.

#pragma once

#include <filesystem>
#include <set>

namespace census {

struct GpuDevices {
  // The control device, unified memory and the GPUs themselves, or WSL 2's one device for them all.
  std::set<std::filesystem::path> to_write;
  // Under MIG, whoever can read an instance's file may use that instance.
  std::set<std::filesystem::path> to_read;
};

// Returns those that are in `dev`.
GpuDevices FindGpuDevices(const std::filesystem::path& dev);

}  // namespace census
