#include "server/store/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

namespace fs = std::filesystem;

// The same for all the containers on one kernel, which do share memory.
std::string ThisMachine() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

// Returns whether all who hold the file are on this machine, and then holds it too.
bool JoinHolders(const Descriptor& file) {
  const std::string own = ThisMachine();
  const bool is_first = flock(file.get(), LOCK_EX | LOCK_NB) == 0;
  // A store must open on a full disk too.
  const bool is_named = !is_first || pwrite(file.get(), own.data(), own.size(), 0) >= 0;
  flock(file.get(), LOCK_SH);
  std::string named(own.size(), '\0');
  return !is_named || pread(file.get(), named.data(), named.size(), 0) <= 0 || named == own;
}

}  // namespace

absl::StatusOr<FolderLock> FolderLock::Share(const fs::path& folder) {
  std::error_code error;
  // It holds other people's code.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  FolderLock lock;
  lock.folder_ = Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.folder_.is_open()) {
    lock.machine_ =
        Descriptor(openat(lock.folder_.get(), "machine", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  }
  if (!lock.machine_.is_open()) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               absl::StrCat("cannot use the data folder ", folder.string()));
  }
  // Root's command must not lock the server's own user out.
  if (struct stat owner{}; geteuid() == 0 && fstat(lock.folder_.get(), &owner) == 0)
    std::ignore = fchown(lock.machine_.get(), owner.st_uid, owner.st_gid);
  if (JoinHolders(lock.machine_)) return lock;
  return absl::FailedPreconditionError(
      absl::StrCat("another machine is using the data folder ", folder.string(),
                   ", and two would corrupt it. Reach its server with --server, or share a store "
                   "in PostgreSQL"));
}

absl::StatusOr<FolderLock> FolderLock::Take(const fs::path& folder) {
  ASSIGN_OR_RETURN(FolderLock lock, Share(folder));
  if (flock(lock.folder_.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  return absl::FailedPreconditionError(
      absl::StrCat("another censusd is using the data folder ", folder.string()));
}

}  // namespace census
