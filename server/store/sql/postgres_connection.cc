#include "server/store/sql/postgres_connection.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <bit>
#include <map>

#include <absl/functional/overload.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "server/core/outage.h"

namespace census {
namespace {

// The first half of our advisory locks' keys: "cens". The second is a stripe, or -1 for the store.
constexpr int kLockSpace = 0x63656e73;

constexpr std::string_view kLockTimedOut = "55P03";
constexpr std::string_view kStatementCancelled = "57014";

constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr Oid kText = 25;
constexpr int kBinary = 1;

std::string OnOneLine(std::string_view message) {
  return absl::StrJoin(absl::StrSplit(message, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " ");
}

std::string ListOf(const Stripes& stripes) {
  std::string list;
  for (size_t stripe = 0; stripe < kStripeCount; ++stripe) {
    if (stripes.test(stripe)) absl::StrAppend(&list, list.empty() ? "" : ",", stripe);
  }
  return list;
}

// ? and ?1 become $1. No statement has a question mark of its own.
std::string WithDollarMarks(std::string_view sql) {
  std::string text;
  for (size_t at = 0, marks = 0; at < sql.size(); ++at) {
    text += sql[at] == '?' ? '$' : sql[at];
    const bool has_number = at + 1 < sql.size() && absl::ascii_isdigit(sql[at + 1]);
    if (sql[at] == '?' && !has_number) absl::StrAppend(&text, ++marks);
  }
  return text;
}

// A lost connection, a conflict, a shutdown, or a former primary that is now read-only.
bool IsPassing(std::string_view state) {
  constexpr std::array kStates = {"08", "40", "57P", "25006", "25P03", "53300", "55P03"};
  return std::ranges::any_of(kStates, [&](const char* start) { return state.starts_with(start); });
}

// Values as libpq takes them. They must outlive this.
struct Parameters {
  explicit Parameters(std::span<const Value> values) : formats(values.size(), kBinary) {
    numbers.reserve(values.size());
    const auto add = absl::Overload{
        [&](std::monostate) { Add(kText, nullptr, 0); },
        [&](int64_t number) {
          Add(kBigint, reinterpret_cast<char*>(&numbers.emplace_back(htobe64(number))), 8);
        },
        [&](std::string_view text) { Add(kText, text.empty() ? "" : text.data(), text.size()); },
        [&](const Blob& blob) { Add(kBytea, blob.bytes.data(), blob.bytes.size()); }};
    for (const Value& value : values) std::visit(add, value);
  }

  void Add(Oid type, const char* bytes, size_t size) {
    types.push_back(type);
    data.push_back(bytes);
    sizes.push_back(static_cast<int>(size));
  }

  std::vector<Oid> types;
  std::vector<const char*> data;
  std::vector<int> sizes;
  std::vector<int> formats;
  std::vector<uint64_t> numbers;
};

class Table final : public Rows::Source {
 public:
  explicit Table(std::shared_ptr<PGresult> result) : result_(std::move(result)) {}

  bool Next() override { return ++row_ < PQntuples(result_.get()); }

  // Big-endian, of whatever width. None of ours is both narrow and negative.
  int64_t Integer(int column) const override {
    uint64_t number = 0;
    for (const char byte : Bytes(column)) number = number << 8U | static_cast<uint8_t>(byte);
    return std::bit_cast<int64_t>(number);
  }

  std::string_view Bytes(int column) const override {
    return {PQgetvalue(result_.get(), row_, column),
            static_cast<size_t>(PQgetlength(result_.get(), row_, column))};
  }

  bool IsNull(int column) const override { return PQgetisnull(result_.get(), row_, column) != 0; }

 private:
  std::shared_ptr<PGresult> result_;
  int row_ = -1;
};

// With an @ or a / in it, part of a password would be taken for the host or the database, and
// shown.
bool IsPlainUrl(std::string_view url) {
  if (!absl::ConsumePrefix(&url, "postgresql://") && !absl::ConsumePrefix(&url, "postgres://"))
    return false;
  const size_t login_end = url.find_first_of("@/");
  if (login_end == std::string_view::npos) return true;
  if (url[login_end] == '@' && url.find('?') < login_end) return false;
  url.remove_prefix(login_end + 1);
  return !absl::StrContains(url.substr(0, url.find('?')), '@');
}

PGconn* Dial(const std::string& url) {
  // These notice a machine that has gone without a word. The URL comes last, and so overrides them.
  const std::vector<std::pair<const char*, const char*>> settings = {
      {"connect_timeout", "5"},
      {"keepalives_idle", "10"},
      {"keepalives_interval", "2"},
      {"tcp_user_timeout", "15000"},
      {"client_encoding", "UTF8"},
      {"fallback_application_name", "censusd"},
      {"target_session_attrs", "read-write"},
      {"dbname", url.c_str()},
      {nullptr, nullptr}};
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key);
    values.push_back(value);
  }
  return PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1);
}

}  // namespace

absl::StatusOr<std::string> DescribePostgres(const std::string& url) {
  // libpq's own complaint may quote the password.
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  std::map<std::string_view, std::string_view> given;
  for (const auto* option = options.get(); option != nullptr && option->keyword != nullptr;
       ++option) {
    if (option->val != nullptr) given[option->keyword] = option->val;
  }
  if (!options || !IsPlainUrl(url)) {
    return absl::InvalidArgumentError(
        "--store takes postgresql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE, with libpq's keys "
        "and with signs such as @, / and % in a password percent-encoded");
  }
  return absl::StrCat("postgresql://", given["host"], given["port"].empty() ? "" : ":",
                      given["port"], "/", given["dbname"]);
}

PostgresConnection::PostgresConnection(const std::string& url, absl::Duration stall_timeout)
    : handle_(Dial(url), PQfinish) {
  if (PQstatus(handle_.get()) != CONNECTION_OK)
    Abort(Outage(OnOneLine(PQerrorMessage(handle_.get()))));
  PQsetNoticeProcessor(handle_.get(), [](void* /*context*/, const char* /*notice*/) {}, nullptr);
  // A plan is kept, and one that was made for an empty table would scan it once it is large.
  ExecuteScript(
      absl::StrCat("SET enable_seqscan = off; SET jit = off; "
                   "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5; "
                   "SET idle_in_transaction_session_timeout = ",
                   absl::ToInt64Milliseconds(stall_timeout)));
}

PostgresConnection::Result PostgresConnection::Check(PGresult* answer) const {
  Result result(answer, PQclear);
  const ExecStatusType status = PQresultStatus(answer);
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return result;
  const char* state = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
  if (state == nullptr || PQstatus(handle_.get()) != CONNECTION_OK || IsPassing(state))
    Abort(Outage(OnOneLine(PQerrorMessage(handle_.get()))));
  if (std::string_view(state) == "53100") Abort(StoreIsFull());
  if (state == kStatementCancelled) {
    Abort(absl::InternalError(absl::StrCat(
        "PostgreSQL ended a statement (", PQresultErrorField(answer, PG_DIAG_MESSAGE_PRIMARY),
        "). If its statement_timeout did that, raise it for the store's role")));
  }
  if (std::string_view(state) == "22021")
    Abort(absl::InvalidArgumentError("a name has a null character, or is not UTF-8"));
  Abort(absl::InternalError(
      absl::StrCat("store: ", PQresultErrorField(answer, PG_DIAG_MESSAGE_PRIMARY))));
}

Rows PostgresConnection::Query(std::string_view sql, std::span<const Value> values) {
  const Parameters parameters(values);
  const int count = static_cast<int>(values.size());
  auto prepared = prepared_.find(sql);
  if (prepared == prepared_.end()) {
    const std::string name = absl::StrCat("s", prepared_.size());
    Check(PQprepare(handle_.get(), name.c_str(), WithDollarMarks(sql).c_str(), count,
                    parameters.types.data()));
    prepared = prepared_.emplace(sql, name).first;
  }
  return Rows(std::make_unique<Table>(
      Check(PQexecPrepared(handle_.get(), prepared->second.c_str(), count, parameters.data.data(),
                           parameters.sizes.data(), parameters.formats.data(), kBinary))));
}

void PostgresConnection::ExecuteScript(const std::string& sql) {
  Check(PQexec(handle_.get(), sql.c_str()));
}

void PostgresConnection::Lock(const Stripes& stripes) {
  // A frozen replica's waiting transactions would each get the lock in turn, and each keep it until
  // it stalls out. So a place in the line lapses, and only a live replica asks again.
  const std::string attempt =
      absl::StrCat("SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_xact_lock(", kLockSpace,
                   ", stripe) FROM unnest(ARRAY[", ListOf(stripes),
                   "]) AS stripe; "
                   "SET LOCAL lock_timeout = 0; RELEASE attempt");
  for (std::string_view start = "SAVEPOINT attempt; ";; start = "ROLLBACK TO attempt; ") {
    Result result(PQexec(handle_.get(), absl::StrCat(start, attempt).c_str()), PQclear);
    const char* state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
    if (state != nullptr && state == kLockTimedOut) continue;
    Check(result.release());
    return;
  }
}

void PostgresConnection::Begin(Access access) {
  // A writer must see what was committed while it waited for a lock.
  constexpr std::string_view kBegin = "BEGIN ISOLATION LEVEL READ COMMITTED; ";
  switch (access) {
    case Access::kRead:
      ExecuteScript("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
      break;
    case Access::kWrite:
      ExecuteScript(absl::StrCat(kBegin, "SELECT pg_advisory_xact_lock(", kLockSpace, ", -1)"));
      break;
    case Access::kWriteAlongside:
      ExecuteScript(
          absl::StrCat(kBegin, "SELECT pg_advisory_xact_lock_shared(", kLockSpace, ", -1)"));
      break;
    case Access::kLease:
      ExecuteScript(absl::StrCat(kBegin, "SET LOCAL synchronous_commit = off"));
      break;
  }
}

void PostgresConnection::Commit(const Stripes& notified) {
  // Inside the transaction, NOTIFY would make all commits wait for the disk one after another.
  ExecuteScript(notified.none() ? "COMMIT"
                                : absl::StrCat("COMMIT; NOTIFY census, '", ListOf(notified), "'"));
}

void PostgresConnection::Listen() { ExecuteScript("LISTEN census"); }

Stripes PostgresConnection::AwaitNotifications(int cancel) {
  Stripes notified;
  while (true) {
    while (PGnotify* notice = PQnotifies(handle_.get())) {
      for (const std::string_view number : absl::StrSplit(notice->extra, ',')) {
        size_t stripe = 0;
        if (absl::SimpleAtoi(number, &stripe) && stripe < kStripeCount) notified.set(stripe);
      }
      PQfreemem(notice);
    }
    if (notified.any()) return notified;
    std::array<pollfd, 2> fds = {
        {{.fd = cancel, .events = POLLIN}, {.fd = PQsocket(handle_.get()), .events = POLLIN}}};
    poll(fds.data(), fds.size(), -1);
    if (fds[0].revents != 0) return notified;
    if (PQconsumeInput(handle_.get()) == 0) Abort(Outage(OnOneLine(PQerrorMessage(handle_.get()))));
  }
}

}  // namespace census
