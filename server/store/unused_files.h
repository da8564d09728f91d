#pragma once

#include <absl/time/time.h>

#include "census/v1/admin.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Uploads that no submission names, and the chunks of uploads that broke off. Thread-safe.
class UnusedFiles {
 public:
  explicit UnusedFiles(Database& database) : database_(database) {}

  // Erases them, but no file that was uploaded after `cutoff`. Also forgets all cached scans, which
  // quote their files.
  absl::StatusOr<v1::CollectUploadsResponse> Collect(absl::Time cutoff);

 private:
  Database& database_;
};

}  // namespace census
