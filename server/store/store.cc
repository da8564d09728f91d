#include "server/store/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"
#include "server/store/schema.h"

namespace census {

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.is_open()) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               absl::StrCat("cannot use the data folder ", folder.string()));
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("another censusd is using the data folder ", folder.string()));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(folder / "census.db"));
  RETURN_IF_ERROR(Migrate(*database));
  return std::make_unique<Store>(std::move(lock), std::move(database));
}

}  // namespace census
