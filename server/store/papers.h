#pragma once

#include <string>

#include "census/v1/service.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Imported titles. They are added as sources are read, so it doesn't matter which came first.
// Thread-safe.
class Papers {
 public:
  explicit Papers(Database& database) : database_(database) {}

  // Replaces earlier imports of the same papers.
  absl::Status Import(const v1::ImportPapersRequest& request);

  // Has only the id, unless a title was imported.
  absl::StatusOr<v1::Paper> Get(const std::string& id);

  static void AddTitle(const v1::Paper& imported, v1::Paper& paper);

 private:
  Database& database_;
};

}  // namespace census
