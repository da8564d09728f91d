#include "server/ipc/scratch.h"

#include <cerrno>
#include <cstdlib>

#include <absl/strings/str_cat.h>

namespace census {

namespace fs = std::filesystem;

absl::StatusOr<fs::path> MakeScratchFolder(std::string_view prefix) {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot use TMPDIR");
  std::string name = fs::absolute(parent) / absl::StrCat(prefix, "-XXXXXX");
  if (mkdtemp(name.data()) == nullptr) return absl::ErrnoToStatus(errno, "cannot create " + name);
  return name;
}

bool RemoveScratchFolder(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) return true;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) {
      fs::permissions(*entry, fs::perms::owner_all, error);
    }
  }
  fs::remove_all(folder, error);
  return !error;
}

}  // namespace census
