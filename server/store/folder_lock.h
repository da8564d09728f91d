#pragma once

#include <filesystem>

#include "server/ipc/descriptor.h"

namespace census {

// Says who may open the SQLite store in a folder: one server, and any commands on its machine.
// SQLite's log relies on shared memory, so two machines on one network folder would corrupt it.
class FolderLock {
 public:
  // Both create the folder, and return FAILED_PRECONDITION while another machine has the store
  // open.
  static absl::StatusOr<FolderLock> Share(const std::filesystem::path& folder);
  // Also while another process has taken it.
  static absl::StatusOr<FolderLock> Take(const std::filesystem::path& folder);

 private:
  // Its lock is the server's, and holds on this machine only.
  Descriptor folder_;
  // A file, whose lock a network file system passes on. It names the machine of those who share it.
  Descriptor machine_;
};

}  // namespace census
