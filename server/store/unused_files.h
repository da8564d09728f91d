// An upload is kept for as long as one of its submitter's submissions needs it. Until its scan, a
// submission needs all of its files. The others expire.

#pragma once

#include <set>
#include <string>

#include <absl/time/time.h>

#include "census/v1/admin.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Thread-safe.
class UnusedFiles {
 public:
  explicit UnusedFiles(Database& database) : database_(database) {}

  // Records which files a submission needs from now on. Requires the lock of the submitter's files.
  static void Keep(Transaction& sql, const std::string& submitter, int64_t submission,
                   const std::set<std::string>& sha256s);
  static std::set<std::string> NeededBy(Transaction& sql, int64_t submission);

  // Erases those of a deleted submission's files that no other needs. Requires the only writer.
  static void Release(Transaction& sql, const std::string& submitter,
                      std::set<std::string> sha256s);

  // Erases what is unused and from before `cutoff`: uploads, the chunks of those that broke off,
  // and the fits of comparisons, which may quote their files.
  absl::StatusOr<v1::CollectUploadsResponse> Collect(absl::Time cutoff);

 private:
  Database& database_;
};

}  // namespace census
