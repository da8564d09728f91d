// The system calls that a job may make, as a seccomp program. Others fail with EPERM.

#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

namespace census {

// Each element is one BPF instruction. Compiling is slow, so it is done once, for no process yet.
absl::StatusOr<std::vector<uint64_t>> CompileSyscallFilter(bool for_gpu);

// Fills in the one process that may be signalled.
std::vector<uint64_t> BindToProcess(std::vector<uint64_t> filter, pid_t pid);

}  // namespace census
