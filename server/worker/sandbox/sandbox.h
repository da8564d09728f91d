// Confines a job's process. None of it needs privilege, and none can be undone.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <vector>

#include <absl/status/statusor.h>

namespace census {

enum class Guard : uint8_t { kLandlock, kSeccomp, kRlimits };

class Sandbox {
 public:
  // What one child gets.
  struct Allowance {
    // The one folder to write in.
    std::filesystem::path scratch;
    // How much more it may map. Without this, the caller must watch its resident memory.
    std::optional<int64_t> mapped_bytes;
    // If set, it may use the GPUs, and this starts CUDA. It runs before the system calls are
    // filtered, since the driver sets up a socket that no job may.
    std::function<absl::Status()> start_gpu;
  };

  // Prepares what all children share. They may read `readable`, besides the system's libraries.
  static absl::StatusOr<Sandbox> Create(std::vector<std::filesystem::path> readable);

  // The same, with only these guards.
  Sandbox With(std::set<Guard> guards) const;

  // Confines the calling process, which must have one thread. Fails if the kernel lacks a guard.
  absl::Status Enter(const Allowance& allowance) const;

 private:
  absl::Status RestrictFiles(const Allowance& allowance) const;
  absl::Status FilterSyscalls(bool for_gpu) const;

  std::set<Guard> guards_ = {Guard::kLandlock, Guard::kSeccomp, Guard::kRlimits};
  std::vector<std::filesystem::path> readable_;
  // Or why there is no Landlock.
  absl::StatusOr<int> landlock_version_;
  std::vector<uint64_t> syscall_filter_;
  std::vector<uint64_t> gpu_syscall_filter_;
};

}  // namespace census
