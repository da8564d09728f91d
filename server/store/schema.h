#pragma once

#include <absl/status/status.h>

#include "server/store/sql/database.h"

namespace census {

// Both return FAILED_PRECONDITION for a store of a newer version, or of one never released.
absl::StatusOr<bool> NeedsMigration(Database& database);
// Brings an empty or older store up to date, in one transaction.
absl::Status Migrate(Database& database);

}  // namespace census
