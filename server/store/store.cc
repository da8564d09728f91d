#include "server/store/store.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"
#include "server/store/backup.h"
#include "server/store/schema.h"
#include "server/store/sql/sqlite.h"

namespace census {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const fs::path& folder) {
  ASSIGN_OR_RETURN(FolderLock lock, FolderLock::Take(folder));
  RemoveUnfinishedCopies(folder);
  // The folder may be open to others, and SQLite gives its log the same permissions.
  std::error_code ignored;
  fs::permissions(FileIn(folder), fs::perms::group_all | fs::perms::others_all,
                  fs::perm_options::remove, ignored);
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenSqlite(FileIn(folder)));
  RETURN_IF_ERROR(Migrate(*database));
  return std::make_unique<Store>(std::move(database), folder, std::move(lock));
}

absl::StatusOr<std::unique_ptr<Store>> Store::Visit(const fs::path& folder) {
  if (absl::Status alone = Open(folder).status(); !alone.ok() && !absl::IsFailedPrecondition(alone))
    return alone;
  ASSIGN_OR_RETURN(FolderLock lock, FolderLock::Share(folder));
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenSqlite(FileIn(folder)));
  ASSIGN_OR_RETURN(const bool is_old, NeedsMigration(*database));
  if (is_old) {
    return absl::FailedPreconditionError(
        absl::StrCat("an older censusd is using ", folder.string(), ". Restart it with this one"));
  }
  return std::make_unique<Store>(std::move(database), folder, std::move(lock));
}

absl::StatusOr<std::unique_ptr<Store>> Store::Join(const PostgresOptions& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, OpenPostgres(options));
  RETURN_IF_ERROR(Migrate(*database));
  return std::make_unique<Store>(std::move(database));
}

Store::Store(std::unique_ptr<Database> database, fs::path folder, FolderLock lock)
    : folder_(std::move(folder)),
      lock_(std::move(lock)),
      database_(std::move(database)),
      replica_id_(absl::Uniform<int64_t>(absl::BitGen(), 1, INT64_MAX)) {}

}  // namespace census
