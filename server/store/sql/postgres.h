#pragma once

#include <memory>
#include <string>

#include <absl/time/time.h>

#include "server/store/sql/database.h"

namespace census {

struct PostgresOptions {
  std::string url;
  // At most. There is one more for leases, and one that listens.
  int connections = 8;
  // For how long a replica that has gone silent keeps its tasks and its locks.
  absl::Duration lease = absl::Seconds(30);
};

// Returns FAILED_PRECONDITION if it can't connect now. Later, it connects again by itself.
absl::StatusOr<std::unique_ptr<Database>> OpenPostgres(const PostgresOptions& options);

}  // namespace census
