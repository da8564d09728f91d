#pragma once

#include <array>
#include <optional>
#include <string>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// Finished scans, fits and runs, by a hash of all that they depend on. Thread-safe.
class ResultCache {
 public:
  struct Entry {
    std::string key;
    // It is erased with the last source of this code.
    std::string code_sha;
    // Or as an unused upload is.
    bool expires = false;
  };

  explicit ResultCache(Database& database) : database_(database) {}

  // Under the first of these keys that has one.
  absl::StatusOr<std::optional<wire::Result>> Find(const std::array<std::string, 3>& keys);
  absl::Status Put(const Entry& entry, const wire::Result& result);
  static void Put(Transaction& sql, const Entry& entry, const wire::Result& result);

  absl::StatusOr<std::optional<wire::Scanned>> FindScan(const std::string& key);
  absl::Status PutScan(const std::string& key, const wire::Scanned& scanned);

 private:
  Database& database_;
};

}  // namespace census
