// Confines a job's process. None of it needs privilege, and none can be undone.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace census {

class Sandbox {
 public:
  struct Options {
    // Files and folders to read, besides the system's libraries.
    std::vector<std::filesystem::path> readable;
    // The one folder to write in.
    std::filesystem::path scratch;
  };

  // Prepares what all jobs share. Fails if the kernel lacks a guard.
  static absl::StatusOr<Sandbox> Create(Options options);

  // Confines the calling process, which must have one thread. It may then map `memory_bytes` more.
  absl::Status Enter(int64_t memory_bytes) const;

  static std::vector<std::string> Guards() { return {"landlock", "seccomp", "rlimits"}; }

  const std::filesystem::path& scratch() const { return options_.scratch; }

 private:
  absl::Status RestrictFiles() const;

  Options options_;
  int landlock_version_ = 0;
  std::vector<uint64_t> syscall_filter_;
};

}  // namespace census
