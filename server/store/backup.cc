#include "server/store/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"
#include "server/store/schema.h"
#include "server/store/sql/sqlite.h"
#include "server/store/store.h"

namespace census {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCopyPrefix = "unfinished-copy-";

fs::path NewCopyIn(const fs::path& folder) { return folder / absl::StrCat(kCopyPrefix, gettid()); }

// Returns how many tokens it has set aside.
absl::StatusOr<int> Prepare(const fs::path& copy) {
  ASSIGN_OR_RETURN(const auto database, OpenSqlite(copy));
  RETURN_IF_ERROR(database->Read([](Transaction& sql) {
    if (!sql.Execute("SELECT 1 FROM sqlite_schema WHERE name = 'censuses'"))
      Abort(absl::DataLossError("it is no store of Census"));
    Rows check = sql.Query("PRAGMA integrity_check(1)");
    if (check.Next() && check.Text(0) != "ok") Abort(absl::DataLossError(check.Text(0)));
  }));
  RETURN_IF_ERROR(Migrate(*database));
  ASSIGN_OR_RETURN(const int tokens, Tokens(*database).Suspend());
  RETURN_IF_ERROR(database->Compact(/*rewrites=*/false));
  return tokens;
}

absl::Status Sync(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return fsync(file.get()) == 0 ? absl::OkStatus() : absl::ErrnoToStatus(errno, path.string());
}

}  // namespace

absl::StatusOr<std::ifstream> OpenBackup(const fs::path& folder) {
  const fs::path copy = NewCopyIn(folder);
  const absl::Cleanup remove = [&] { unlink(copy.c_str()); };
  RETURN_IF_ERROR(CopySqlite(Store::FileIn(folder), copy));
  std::ifstream stream(copy, std::ios::binary);
  if (!stream) return absl::InternalError("the copy of the store is gone");
  return stream;
}

absl::StatusOr<int> RestoreBackup(const fs::path& backup, const fs::path& folder) {
  ASSIGN_OR_RETURN(const FolderLock lock, FolderLock::Take(folder));
  const fs::path store = Store::FileIn(folder);
  std::error_code error;
  // SQLite would apply an old store's log to the new one.
  if (fs::exists(store, error) || fs::exists(store.string() + "-wal", error)) {
    return absl::InvalidArgumentError(absl::StrCat(
        folder.string(), " has a store already. Restore into a new folder, or move that one away"));
  }
  const fs::path copy = NewCopyIn(folder);
  const absl::Cleanup remove = [&] { RemoveUnfinishedCopies(folder); };
  if (fs::copy_file(backup, copy, error))
    fs::permissions(copy, fs::perms::owner_read | fs::perms::owner_write, error);
  absl::StatusOr<int> tokens = error ? absl::UnknownError(error.message()) : Prepare(copy);
  if (!tokens.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot restore ", backup.string(), ": ", tokens.status().message()));
  }
  RETURN_IF_ERROR(Sync(copy));
  fs::rename(copy, store, error);
  RETURN_IF_ERROR(error ? absl::ErrnoToStatus(error.value(), store.string()) : Sync(folder));
  return tokens;
}

void RemoveUnfinishedCopies(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(kCopyPrefix)) fs::remove(entry, ignored);
  }
}

}  // namespace census
