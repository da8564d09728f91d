#pragma once

#include <memory>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/time/time.h>

#include "server/store/sql/database.h"

struct pg_conn;
struct pg_result;

namespace census {

// The URL's database and host, without its password. INVALID_ARGUMENT if libpq can't read it.
absl::StatusOr<std::string> DescribePostgres(const std::string& url);

// Its methods abort with an outage, in libpq's words, if it is worth trying again on another.
class PostgresConnection final : public Connection {
 public:
  // PostgreSQL ends a transaction that stands still for `stall_timeout`, which frees its locks.
  PostgresConnection(const std::string& url, absl::Duration stall_timeout);

  Dialect dialect() const override { return Dialect::kPostgres; }
  Rows Query(std::string_view sql, std::span<const Value> values) override;
  void ExecuteScript(const std::string& sql) override;
  void Lock(const Stripes& stripes) override;

  void Begin(Access access);
  void Commit(const Stripes& notified);

  void Listen();
  // Waits for the notifications of any replica. Returns none once `cancel` is readable.
  Stripes AwaitNotifications(int cancel);

 private:
  using Result = std::unique_ptr<pg_result, void (*)(pg_result*)>;

  Result Check(pg_result* answer) const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> handle_;
  // The names of the statements, by their text.
  absl::flat_hash_map<std::string, std::string> prepared_;
};

}  // namespace census
