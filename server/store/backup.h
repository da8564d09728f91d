// A backup is an SQLite file with the whole store. Both functions take a data folder.

#pragma once

#include <filesystem>
#include <fstream>

#include <absl/status/statusor.h>

namespace census {

// A copy that has no name, and is gone once it is closed. A server may be using the store.
absl::StatusOr<std::ifstream> OpenBackup(const std::filesystem::path& folder);

// Checks a backup, and makes it the store of a folder that has none. Returns how many tokens now
// wait to be confirmed, or INVALID_ARGUMENT for a damaged backup or a folder with a store.
absl::StatusOr<int> RestoreBackup(const std::filesystem::path& backup,
                                  const std::filesystem::path& folder);

// Removes what either left in a crash.
void RemoveUnfinishedCopies(const std::filesystem::path& folder);

}  // namespace census
