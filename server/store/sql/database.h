// What the store needs of SQLite and PostgreSQL. Statements are written once, in the SQL that the
// two have in common, with ? or ?1 for values.
//
// Inside a transaction, errors travel as exceptions. Database turns them into a Status, so none
// leaves the store.

#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <google/protobuf/message_lite.h>

#include "server/store/sql/notifier.h"

namespace census {

// Rolls back the running transaction, which then returns `status`.
[[noreturn]] void Abort(absl::Status status);
// Returns what `body` aborts with.
absl::Status CatchAbort(absl::FunctionRef<void()> body);

// RESOURCE_EXHAUSTED, in the same words for both.
absl::Status StoreIsFull();

enum class Dialect : uint8_t { kSqlite, kPostgres };

struct Blob {
  std::string bytes;
};
using Value = std::variant<std::monostate, int64_t, std::string_view, Blob>;

// Many texts as one value. See Transaction::InList.
std::string JsonList(const std::set<std::string>& texts);

// The answer to a statement. Only one for each SQL text may be alive at a time.
class Rows {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    virtual bool Next() = 0;
    // NULL reads as 0, and as no bytes.
    virtual int64_t Integer(int column) const = 0;
    virtual std::string_view Bytes(int column) const = 0;
    virtual bool IsNull(int column) const = 0;
  };

  explicit Rows(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  // Moves to the next row, if there is one.
  bool Next() { return source_->Next(); }

  bool IsNull(int column) const { return source_->IsNull(column); }
  int64_t Integer(int column) const { return source_->Integer(column); }
  std::string Text(int column) const { return std::string(source_->Bytes(column)); }
  template <typename Message>
  Message Parse(int column) const {
    Message message;
    ParseInto(column, message);
    return message;
  }

 private:
  void ParseInto(int column, google::protobuf::MessageLite& message) const;

  std::unique_ptr<Source> source_;
};

enum class Access : uint8_t { kRead, kWrite, kWriteAlongside, kLease };

// One connection. Its methods abort. Not thread-safe.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual Dialect dialect() const = 0;
  virtual Rows Query(std::string_view sql, std::span<const Value> values) = 0;
  virtual void ExecuteScript(const std::string& sql) = 0;
  // Waits for them in rising order, and holds them until the transaction ends.
  virtual void Lock(const Stripes& stripes) = 0;
};

// What the body of a transaction can do.
class Transaction {
 public:
  Transaction(Connection& connection, Access access) : connection_(connection), access_(access) {}

  Dialect dialect() const { return connection_.dialect(); }
  // For the few words on which they differ.
  std::string_view Spell(std::string_view sqlite, std::string_view postgres) const {
    return dialect() == Dialect::kSqlite ? sqlite : postgres;
  }
  // Follows a column, to test it against the JsonList that is bound to `mark`.
  std::string InList(std::string_view mark) const;

  Rows QueryWith(std::string_view sql, std::span<const Value> values) {
    return connection_.Query(sql, values);
  }

  template <typename... Values>
  Rows Query(std::string_view sql, const Values&... values) {
    return QueryWith(sql, std::array<Value, sizeof...(Values)>{ValueOf(values)...});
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

  void ExecuteScript(const std::string& sql) { connection_.ExecuteScript(sql); }

  // Keeps out the other writers that lock any of these names. A transaction gets one such call,
  // which is why none can deadlock.
  void Lock(const std::vector<std::string>& names);
  bool Holds(std::string_view name) const;

  // Notifies that topic on every replica, once this has committed.
  void Notify(std::string_view name) { notified_.set(StripeOf(name)); }
  const Stripes& notified() const { return notified_; }

 private:
  static Value ValueOf(int64_t number) { return number; }
  static Value ValueOf(std::string_view text) { return text; }
  static Value ValueOf(const Blob& blob) { return blob; }
  static Value ValueOf(const google::protobuf::MessageLite& message) {
    return Blob{message.SerializeAsString()};
  }

  Connection& connection_;
  const Access access_;
  Stripes locks_;
  Stripes notified_;
};

// Runs transactions. Each method runs `body(Transaction&)` once, and returns what it returns,
// or the status that it aborts with.
// After an outage it is unknown whether a write took place. Thread-safe.
class Database {
  template <typename Body, typename Result = std::invoke_result_t<Body, Transaction&>>
  using ResultOf = std::conditional_t<std::is_void_v<Result>, absl::Status, absl::StatusOr<Result>>;

 public:
  virtual ~Database() = default;

  virtual Dialect dialect() const = 0;
  const Notifier& notifier() const { return notifier_; }

  // It sees one state of the store throughout.
  template <typename Body>
  ResultOf<Body> Read(Body body) {
    return Transact(Access::kRead, body);
  }

  // It is the only writer. On success the changes are on disk.
  template <typename Body>
  ResultOf<Body> Write(Body body) {
    return Transact(Access::kWrite, body);
  }

  // For frequent writes. Others of this kind may run meanwhile, so it must Lock what it depends on.
  template <typename Body>
  ResultOf<Body> WriteAlongside(Body body) {
    return Transact(Access::kWriteAlongside, body);
  }

  // For leases. It waits for no other writer, nor for the disk, so a crash may undo it.
  template <typename Body>
  ResultOf<Body> WriteLeases(Body body) {
    return Transact(Access::kLease, body);
  }

  // Gives the room of deleted rows back, and takes them out of SQLite's log. With `rewrites`, it
  // also writes the whole file anew, since a page may keep stale copies of rows that it once held.
  // PostgreSQL's autovacuum sees to its own.
  virtual absl::Status Compact(bool /*rewrites*/) { return absl::OkStatus(); }

 protected:
  void Notify(const Stripes& stripes) { notifier_.Notify(stripes); }

 private:
  virtual absl::Status Run(Access access, absl::FunctionRef<void(Transaction&)> body) = 0;

  template <typename Body>
  ResultOf<Body> Transact(Access access, Body& body) {
    if constexpr (std::is_void_v<std::invoke_result_t<Body, Transaction&>>) {
      return Run(access, body);
    } else {
      ResultOf<Body> result;
      absl::Status status = Run(access, [&](Transaction& sql) { result = body(sql); });
      if (!status.ok()) return status;
      return result;
    }
  }

  Notifier notifier_;
};

}  // namespace census
