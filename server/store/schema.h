#pragma once

#include <absl/status/status.h>

#include "server/store/database.h"

namespace census {

// Brings a store of any earlier version up to date, in one transaction. Refuses a newer one.
absl::Status Migrate(Database& database);

}  // namespace census
