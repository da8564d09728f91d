#include "server/store/result_cache.h"

#include <absl/time/clock.h>

namespace census {

absl::StatusOr<std::optional<wire::Result>> ResultCache::Find(
    const std::array<std::string, 3>& keys) {
  return database_.Read([&](Transaction& sql) {
    return sql.Find<wire::Result>(
        "SELECT result FROM cache WHERE key IN (?1, ?2, ?3) ORDER BY key != ?1, key != ?2 LIMIT 1",
        keys[0], keys[1], keys[2]);
  });
}

absl::Status ResultCache::Put(const Entry& entry, const wire::Result& result) {
  return database_.WriteAlongside([&](Transaction& sql) { Put(sql, entry, result); });
}

void ResultCache::Put(Transaction& sql, const Entry& entry, const wire::Result& result) {
  sql.Execute("INSERT INTO cache VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", entry.key, result,
              entry.code_sha, entry.expires ? absl::ToUnixMicros(absl::Now()) : 0);
}

absl::StatusOr<std::optional<wire::Scanned>> ResultCache::FindScan(const std::string& key) {
  return database_.Read([&](Transaction& sql) {
    return sql.Find<wire::Scanned>("SELECT scanned FROM scans WHERE key = ?", key);
  });
}

absl::Status ResultCache::PutScan(const std::string& key, const wire::Scanned& scanned) {
  return database_.WriteAlongside([&](Transaction& sql) {
    sql.Execute("INSERT INTO scans VALUES (?, ?) ON CONFLICT DO NOTHING", key, scanned);
  });
}

}  // namespace census
