#pragma once

#include <absl/status/status.h>

#include "server/store/sql/database.h"

namespace census {

// Both refuse a store of a newer version.
absl::StatusOr<bool> NeedsMigration(Database& database);
// Brings a store of any earlier version up to date, in one transaction.
absl::Status Migrate(Database& database);

}  // namespace census
