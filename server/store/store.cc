#include "server/store/store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"
#include "server/store/backup.h"
#include "server/store/schema.h"
#include "server/store/sql/sqlite.h"

namespace census {

namespace fs = std::filesystem;

absl::StatusOr<Descriptor> Store::Lock(const fs::path& folder) {
  std::error_code error;
  // It holds other people's code.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.is_open()) {
    return absl::ErrnoToStatus(error ? error.value() : errno,
                               absl::StrCat("cannot use the data folder ", folder.string()));
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("another censusd is using the data folder ", folder.string()));
  }
  return lock;
}

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const fs::path& folder) {
  ASSIGN_OR_RETURN(Descriptor lock, Lock(folder));
  RemoveUnfinishedCopies(folder);
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenSqlite(FileIn(folder)));
  RETURN_IF_ERROR(Migrate(*database));
  return std::make_unique<Store>(std::move(database), folder, std::move(lock));
}

absl::StatusOr<std::unique_ptr<Store>> Store::Visit(const fs::path& folder) {
  if (absl::Status alone = Open(folder).status(); !alone.ok() && !absl::IsFailedPrecondition(alone))
    return alone;
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenSqlite(FileIn(folder)));
  ASSIGN_OR_RETURN(const bool is_old, NeedsMigration(*database));
  if (is_old) {
    return absl::FailedPreconditionError(
        absl::StrCat("an older censusd is using ", folder.string(), ". Restart it with this one"));
  }
  return std::make_unique<Store>(std::move(database), folder);
}

absl::StatusOr<std::unique_ptr<Store>> Store::Join(const PostgresOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenPostgres(options));
  RETURN_IF_ERROR(Migrate(*database));
  return std::make_unique<Store>(std::move(database));
}

Store::Store(std::unique_ptr<Database> database, fs::path folder, Descriptor lock)
    : folder_(std::move(folder)),
      lock_(std::move(lock)),
      database_(std::move(database)),
      replica_id_(absl::Uniform<int64_t>(absl::BitGen(), 1, INT64_MAX)) {}

}  // namespace census
