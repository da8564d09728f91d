#pragma once

#include <string>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Each submitter's names for its repositories. A source goes by that name, so keeping a name for
// one identity is what stops two repositories from superseding each other. Thread-safe.
class Repositories {
 public:
  explicit Repositories(Database& database) : database_(database) {}

  // Aborts with ALREADY_EXISTS if its name is kept for another.
  static void Register(Transaction& sql, const std::string& submitter,
                       const v1::Repository& repository);
  // Frees the name, unless a source or an unfinished submission may have it.
  static void ForgetIfUnused(Transaction& sql, const std::string& submitter,
                             const std::string& name);

  // The query's paging plays no part.
  absl::StatusOr<std::vector<v1::RepositoryEntry>> List(const std::string& submitter,
                                                        const v1::ListRepositoriesRequest& query,
                                                        const std::string& after_name, int limit);

 private:
  Database& database_;
};

}  // namespace census
