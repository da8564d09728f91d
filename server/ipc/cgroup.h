#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace census {

// What a container or a service manager allows this process. Each is absent if there is no limit.
struct CgroupLimits {
  // How many of these processes fit, with a core each. At least one.
  int Affordable(int wanted, int64_t bytes_each) const;

  std::optional<double> cores;
  std::optional<int64_t> memory_bytes;
};

// The tightest of its control group and those above it, in version 1 or 2.
CgroupLimits ReadCgroupLimits(const std::filesystem::path& root = "/");

}  // namespace census
