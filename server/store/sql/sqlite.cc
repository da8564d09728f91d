#include "server/store/sql/sqlite.h"

#include <cerrno>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/overload.h>
#include <absl/strings/str_cat.h>
#include <sqlite3.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr int kBusyTimeoutMs = 10'000;

bool IsOutOfRoom(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  const int cause =
      code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(connection) : 0;
  return code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

absl::Status LastError(sqlite3* connection) {
  if (IsOutOfRoom(connection)) return StoreIsFull();
  return absl::InternalError(absl::StrCat("store: ", sqlite3_errmsg(connection)));
}

void Check(int code, sqlite3* connection) {
  if (code != SQLITE_OK) Abort(LastError(connection));
}

// A null pointer would bind NULL instead of an empty value.
const char* DataOf(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

class Statement final : public Rows::Source {
 public:
  explicit Statement(sqlite3_stmt* statement) : statement_(statement) {}
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() override {
    sqlite3_reset(statement_);
    sqlite3_clear_bindings(statement_);
  }

  void Bind(int mark, const Value& value) {
    const auto bind =
        absl::Overload{[&](std::monostate) { return sqlite3_bind_null(statement_, mark); },
                       [&](int64_t number) { return sqlite3_bind_int64(statement_, mark, number); },
                       [&](std::string_view text) {
                         return sqlite3_bind_text64(statement_, mark, DataOf(text), text.size(),
                                                    SQLITE_TRANSIENT, SQLITE_UTF8);
                       },
                       [&](const Blob& blob) {
                         return sqlite3_bind_blob64(statement_, mark, blob.bytes.data(),
                                                    blob.bytes.size(), SQLITE_TRANSIENT);
                       }};
    Check(std::visit(bind, value), sqlite3_db_handle(statement_));
  }

  bool Next() override {
    const int code = sqlite3_step(statement_);
    if (code != SQLITE_ROW && code != SQLITE_DONE) Abort(LastError(sqlite3_db_handle(statement_)));
    return code == SQLITE_ROW;
  }

  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }

  std::string_view Bytes(int column) const override {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    if (bytes == nullptr) return "";
    return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

  bool IsNull(int column) const override {
    return sqlite3_column_type(statement_, column) == SQLITE_NULL;
  }

 private:
  sqlite3_stmt* statement_;
};

class SqliteConnection final : public Connection {
 public:
  // Takes it over.
  explicit SqliteConnection(sqlite3* handle) : handle_(handle, sqlite3_close_v2) {}

  Dialect dialect() const override { return Dialect::kSqlite; }

  Rows Query(std::string_view sql, std::span<const Value> values) override {
    auto statement = std::make_unique<Statement>(Prepare(sql));
    for (int mark = 0; const Value& value : values) statement->Bind(++mark, value);
    return Rows(std::move(statement));
  }

  void ExecuteScript(const std::string& sql) override {
    Check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr), handle_.get());
  }

  // There is only ever one writer.
  void Lock(const Stripes& /*stripes*/) override {}

  // This fails if SQLite has rolled back by itself, which is as good.
  void RollBack() { sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr); }

 private:
  sqlite3_stmt* Prepare(std::string_view sql) {
    if (const auto found = prepared_.find(sql); found != prepared_.end())
      return found->second.get();
    sqlite3_stmt* statement = nullptr;
    Check(sqlite3_prepare_v3(handle_.get(), sql.data(), static_cast<int>(sql.size()),
                             SQLITE_PREPARE_PERSISTENT, &statement, nullptr),
          handle_.get());
    prepared_.try_emplace(sql, statement, sqlite3_finalize);
    return statement;
  }

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> prepared_;
};

// Returns whether there were any.
bool ReleaseSomePages(Transaction& sql) {
  const int64_t before = sql.Integer("PRAGMA freelist_count");
  sql.ExecuteScript("PRAGMA incremental_vacuum(1024)");
  return sql.Integer("PRAGMA freelist_count") < before;
}

class Sqlite final : public Database {
 public:
  explicit Sqlite(std::unique_ptr<SqliteConnection> connection)
      : connection_(std::move(connection)) {}

  Dialect dialect() const override { return Dialect::kSqlite; }

  absl::Status Compact(bool rewrites) override {
    // In many short transactions, so that the server goes on.
    for (bool more = true; more;) {
      ASSIGN_OR_RETURN(more, Write(&ReleaseSomePages));
    }
    const absl::MutexLock lock(mutex_);
    SqliteConnection& connection = *connection_;
    return CatchAbort([&] {
      if (rewrites) connection.ExecuteScript("VACUUM");
      connection.ExecuteScript("PRAGMA wal_checkpoint(TRUNCATE)");
    });
  }

 private:
  absl::Status Run(Access access, absl::FunctionRef<void(Transaction&)> body) override {
    const absl::MutexLock lock(mutex_);
    Transaction sql(*connection_, access);
    absl::Status status = CatchAbort([&] {
      sql.Execute(access == Access::kRead ? "BEGIN" : "BEGIN IMMEDIATE");
      body(sql);
      sql.Execute("COMMIT");
      Notify(sql.notified());
    });
    if (!status.ok()) connection_->RollBack();
    return status;
  }

  absl::Mutex mutex_;
  const std::unique_ptr<SqliteConnection> connection_ ABSL_PT_GUARDED_BY(mutex_);
};

absl::StatusOr<std::unique_ptr<SqliteConnection>> Connect(const std::filesystem::path& file) {
  sqlite3* handle = nullptr;
  const int opened = sqlite3_open(file.c_str(), &handle);
  auto connection = std::make_unique<SqliteConnection>(handle);
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  // Only a new store can take this, and asking an old one would write to it.
  std::error_code ignored;
  if (std::filesystem::file_size(file, ignored) == 0)
    sqlite3_exec(handle, "PRAGMA auto_vacuum = INCREMENTAL", nullptr, nullptr, nullptr);
  if (opened != SQLITE_OK ||
      sqlite3_exec(
          handle,
          "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; "
          "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = ON",
          nullptr, nullptr, nullptr) != SQLITE_OK) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot open the store ", file.string(), ": ",
                     IsOutOfRoom(handle) ? "the disk is full" : sqlite3_errmsg(handle)));
  }
  return connection;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenSqlite(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(auto connection, Connect(file));
  return std::make_unique<Sqlite>(std::move(connection));
}

absl::Status CopySqlite(const std::filesystem::path& file, const std::filesystem::path& copy) {
  ASSIGN_OR_RETURN(const auto connection, Connect(file));
  const Value name = std::string_view(copy.native());
  return CatchAbort([&] { connection->Query("VACUUM INTO ?", {&name, 1}).Next(); });
}

}  // namespace census
