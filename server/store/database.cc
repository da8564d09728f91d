#include "server/store/database.h"

#include <cerrno>
#include <exception>

#include <absl/strings/str_cat.h>
#include <sqlite3.h>

#include "server/core/overload.h"

namespace census {
namespace {

constexpr int kBusyTimeoutMs = 10'000;

struct Aborted : std::exception {
  explicit Aborted(absl::Status cause) : status(std::move(cause)) {}
  absl::Status status;
};

constexpr absl::Duration kFullDiskDelay = absl::Seconds(5);

bool IsOutOfRoom(sqlite3* connection) {
  const int code = sqlite3_errcode(connection);
  const int cause =
      code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(connection) : 0;
  return code == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
}

absl::Status LastError(sqlite3* connection) {
  if (!IsOutOfRoom(connection))
    return absl::InternalError(absl::StrCat("store: ", sqlite3_errmsg(connection)));
  return Overloaded(
      "the server's disk is full. Nothing is lost, and work goes on once there is room",
      kFullDiskDelay);
}

void Check(int code, sqlite3* connection) {
  if (code != SQLITE_OK) Abort(LastError(connection));
}

// A null pointer would bind NULL instead of an empty value.
const char* DataOf(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

void Abort(absl::Status status) { throw Aborted(std::move(status)); }

Rows::Rows(sqlite3_stmt* statement)
    : statement_(statement, [](sqlite3_stmt* done) {
        sqlite3_reset(done);
        sqlite3_clear_bindings(done);
      }) {}

bool Rows::Next() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) {
    Abort(LastError(sqlite3_db_handle(statement_.get())));
  }
  return code == SQLITE_ROW;
}

int64_t Rows::Integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string Rows::Text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Rows::ParseInto(int column, google::protobuf::MessageLite& message) const {
  if (!message.ParseFromString(Text(column))) {
    Abort(absl::DataLossError(absl::StrCat("store: a damaged ", message.GetTypeName())));
  }
}

void Rows::Bind(int64_t value) {
  Check(sqlite3_bind_int64(statement_.get(), ++bound_, value), sqlite3_db_handle(statement_.get()));
}

void Rows::Bind(std::string_view text) {
  Check(sqlite3_bind_text64(statement_.get(), ++bound_, DataOf(text), text.size(), SQLITE_TRANSIENT,
                            SQLITE_UTF8),
        sqlite3_db_handle(statement_.get()));
}

void Rows::Bind(Blob blob) {
  Check(sqlite3_bind_blob64(statement_.get(), ++bound_, DataOf(blob.bytes), blob.bytes.size(),
                            SQLITE_TRANSIENT),
        sqlite3_db_handle(statement_.get()));
}

void Rows::Bind(const google::protobuf::MessageLite& message) {
  Bind(Blob{message.SerializeAsString()});
}

Transaction::Transaction(sqlite3* connection) : connection_(connection, sqlite3_close_v2) {}

void Transaction::ExecuteScript(const std::string& sql) {
  Check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr), connection_.get());
}

sqlite3_stmt* Transaction::Prepare(std::string_view sql) {
  if (const auto found = prepared_.find(sql); found != prepared_.end()) return found->second.get();
  sqlite3_stmt* statement = nullptr;
  Check(sqlite3_prepare_v3(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &statement, nullptr),
        connection_.get());
  prepared_.try_emplace(sql, statement, sqlite3_finalize);
  return statement;
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::filesystem::path& file) {
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open(file.c_str(), &connection);
  auto database = std::make_unique<Database>(connection);
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  // Only a new store can take this, and asking an old one would write to it.
  std::error_code ignored;
  if (std::filesystem::file_size(file, ignored) == 0)
    sqlite3_exec(connection, "PRAGMA auto_vacuum = INCREMENTAL", nullptr, nullptr, nullptr);
  if (opened != SQLITE_OK ||
      sqlite3_exec(
          connection,
          "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; "
          "PRAGMA journal_size_limit = 16777216",
          nullptr, nullptr, nullptr) != SQLITE_OK) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot open the store ", file.string(), ": ",
                     IsOutOfRoom(connection) ? "the disk is full" : sqlite3_errmsg(connection)));
  }
  return database;
}

absl::Status Database::CopyTo(const std::filesystem::path& file) {
  // VACUUM runs outside any transaction.
  return Guarded([&](Transaction& sql) { sql.Execute("VACUUM INTO ?", file.string()); });
}

absl::Status Database::Run(std::string_view begin, absl::FunctionRef<void(Transaction&)> body) {
  return Guarded([&](Transaction& sql) {
    sql.Execute(begin);
    body(sql);
    sql.Execute("COMMIT");
  });
}

absl::Status Database::Guarded(absl::FunctionRef<void(Transaction&)> body) {
  const absl::MutexLock lock(mutex_);
  try {
    body(transaction_);
    return absl::OkStatus();
  } catch (const Aborted& aborted) {
    // This fails if SQLite has rolled back by itself, which is as good.
    sqlite3_exec(transaction_.connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    return aborted.status;
  }
}

}  // namespace census
