// A thin layer over SQLite. Inside a transaction, errors travel as exceptions; Read and Write turn
// them into a Status, so none leaves this folder.

#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <google/protobuf/message_lite.h>

struct sqlite3;
struct sqlite3_stmt;

namespace census {

// Rolls back the running transaction, which then returns `status`.
[[noreturn]] void Abort(absl::Status status);

struct Blob {
  std::string_view bytes;
};

// A running statement. Only one of each SQL text may be alive at a time.
class Rows {
 public:
  explicit Rows(sqlite3_stmt* statement);

  // Moves to the next row, if there is one.
  bool Next();

  int64_t Integer(int column) const;
  std::string Text(int column) const;
  template <typename Message>
  Message Parse(int column) const {
    Message message;
    ParseInto(column, message);
    return message;
  }

  // Each binds the next ? mark, before the first row.
  void Bind(int64_t value);
  void Bind(std::string_view text);
  void Bind(Blob blob);
  void Bind(const google::protobuf::MessageLite& message);

 private:
  void ParseInto(int column, google::protobuf::MessageLite& message) const;

  std::unique_ptr<sqlite3_stmt, void (*)(sqlite3_stmt*)> statement_;
  int bound_ = 0;
};

// What the body of a transaction can do.
class Transaction {
 public:
  explicit Transaction(sqlite3* connection);

  // Binds `values` to the ? marks in order.
  template <typename... Values>
  Rows Query(std::string_view sql, const Values&... values) {
    Rows rows(Prepare(sql));
    (rows.Bind(values), ...);
    return rows;
  }

  // Runs a statement, and returns whether it gave a row.
  template <typename... Values>
  bool Execute(std::string_view sql, const Values&... values) {
    return Query(sql, values...).Next();
  }

  // The first column of a query that always gives a row.
  template <typename... Values>
  int64_t Integer(std::string_view sql, const Values&... values) {
    Rows rows = Query(sql, values...);
    if (!rows.Next()) Abort(absl::InternalError("the store lacks a row that it should have"));
    return rows.Integer(0);
  }

  // The message in the first column of the first row, if there is a row.
  template <typename Message, typename... Values>
  std::optional<Message> Find(std::string_view sql, const Values&... values) {
    Rows rows = Query(sql, values...);
    if (!rows.Next()) return std::nullopt;
    return rows.Parse<Message>(0);
  }

  void ExecuteScript(const std::string& sql);

 private:
  friend class Database;

  sqlite3_stmt* Prepare(std::string_view sql);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> prepared_;
};

// One connection, on which transactions take turns. Thread-safe.
class Database {
  template <typename Body, typename Value = std::invoke_result_t<Body, Transaction&>>
  using ResultOf = std::conditional_t<std::is_void_v<Value>, absl::Status, absl::StatusOr<Value>>;

 public:
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& file);

  // Takes over the connection.
  explicit Database(sqlite3* connection) : transaction_(connection) {}

  // Runs `body(Transaction&)`, and returns what it returns.
  template <typename Body>
  ResultOf<Body> Read(Body body) {
    return Transact("BEGIN", body);
  }

  // The same. On success the changes are on disk; on failure there are none.
  template <typename Body>
  ResultOf<Body> Write(Body body) {
    return Transact("BEGIN IMMEDIATE", body);
  }

  // Writes one consistent state to a new file. Other connections go on meanwhile.
  absl::Status CopyTo(const std::filesystem::path& file);

 private:
  template <typename Body>
  ResultOf<Body> Transact(std::string_view begin, Body& body) {
    if constexpr (std::is_void_v<std::invoke_result_t<Body, Transaction&>>) {
      return Run(begin, body);
    } else {
      ResultOf<Body> result;
      absl::Status status = Run(begin, [&](Transaction& sql) { result = body(sql); });
      if (!status.ok()) return status;
      return result;
    }
  }

  absl::Status Run(std::string_view begin, absl::FunctionRef<void(Transaction&)> body);
  absl::Status Guarded(absl::FunctionRef<void(Transaction&)> body);

  absl::Mutex mutex_;
  Transaction transaction_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census
