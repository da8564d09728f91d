#pragma once

#include <filesystem>

#include <absl/status/statusor.h>

#include "server/store/sql/postgres.h"

namespace census {

// Copies the store of a data folder that no server is using into an empty PostgreSQL store, whole
// or not at all. Ids, cursors and tokens stay valid, and unfinished work is queued. Returns the
// number of rows, or INVALID_ARGUMENT if the folder has no store or the target is not empty.
absl::StatusOr<int64_t> CopyToPostgres(const std::filesystem::path& folder,
                                       const PostgresOptions& options);

}  // namespace census
