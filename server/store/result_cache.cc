#include "server/store/result_cache.h"

namespace census {

absl::StatusOr<std::optional<wire::Result>> ResultCache::Find(const std::string& key) {
  return database_.Read([&](Transaction& sql) -> std::optional<wire::Result> {
    Rows rows = sql.Query("SELECT result FROM cache WHERE key = ?", key);
    if (!rows.Next()) return std::nullopt;
    return rows.Parse<wire::Result>(0);
  });
}

absl::Status ResultCache::Put(const std::string& key, const wire::Result& result) {
  return database_.Write([&](Transaction& sql) {
    sql.Execute("INSERT INTO cache VALUES (?, ?) ON CONFLICT DO NOTHING", key, result);
  });
}

}  // namespace census
