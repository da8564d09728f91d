#include "server/ipc/cgroup.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>

namespace census {
namespace {

namespace fs = std::filesystem;

template <typename Number>
void Tighten(std::optional<Number>& limit, Number other) {
  if (other > 0 && (!limit || other < *limit)) limit = other;
}

// A missing file and "max" both read as 0, and version 1 has -1 for no limit.
void ReadGroup(const fs::path& group, CgroupLimits& limits) {
  double quota = 0;
  double period = 1;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  Tighten(limits.cores, quota / period);
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    int64_t bytes = 0;
    std::ifstream(group / name) >> bytes;
    Tighten(limits.memory_bytes, bytes);
  }
}

}  // namespace

int CgroupLimits::Affordable(int wanted, int64_t bytes_each) const {
  int64_t count = wanted;
  if (cores) count = std::min(count, static_cast<int64_t>(std::ceil(*cores)));
  if (memory_bytes) count = std::min(count, *memory_bytes / bytes_each);
  return static_cast<int>(std::max<int64_t>(count, 1));
}

CgroupLimits ReadCgroupLimits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // ID:CONTROLLERS:PATH, with no controllers in version 2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    ReadGroup(group, limits);
    for (const fs::path& part : fs::path(fields[2]).relative_path())
      ReadGroup(group /= part, limits);
  }
  return limits;
}

}  // namespace census
