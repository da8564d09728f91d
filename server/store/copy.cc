#include "server/store/copy.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/status_macros.h"
#include "server/store/schema.h"
#include "server/store/sql/sqlite.h"
#include "server/store/store.h"

namespace census {
namespace {

struct Column {
  std::string name;
  std::string type;
};

// Those that others refer to, which refer to none themselves, come first.
std::vector<std::string> TablesOf(Transaction& sqlite) {
  std::vector<std::string> tables;
  for (Rows rows = sqlite.Query("SELECT name FROM sqlite_schema WHERE type = 'table' "
                                "AND name NOT LIKE 'sqlite%' "
                                "ORDER BY (SELECT count(*) FROM pragma_foreign_key_list(name))");
       rows.Next();)
    tables.push_back(rows.Text(0));
  return tables;
}

std::vector<Column> ColumnsOf(Transaction& sqlite, const std::string& table) {
  std::vector<Column> columns;
  for (Rows rows = sqlite.Query("SELECT name, type FROM pragma_table_info(?) ORDER BY cid", table);
       rows.Next();)
    columns.push_back({.name = rows.Text(0), .type = rows.Text(1)});
  return columns;
}

int64_t CopyRows(Transaction& from, Transaction& to, const std::string& table) {
  const std::vector<Column> columns = ColumnsOf(from, table);
  const std::string names = absl::StrJoin(
      columns, ", ", [](std::string* out, const Column& column) { *out += column.name; });
  const std::string insert =
      absl::StrCat("INSERT INTO ", table, " (", names, ") VALUES (",
                   absl::StrJoin(std::vector<std::string>(columns.size(), "?"), ", "), ")");
  std::vector<std::string> texts(columns.size());
  std::vector<Value> values(columns.size());
  int64_t count = 0;
  for (Rows rows = from.Query(absl::StrCat("SELECT ", names, " FROM ", table)); rows.Next();
       ++count) {
    for (int i = 0; i < std::ssize(columns); ++i) {
      if (rows.IsNull(i)) {
        values[i] = std::monostate();
      } else if (columns[i].type == "INTEGER") {
        values[i] = rows.Integer(i);
      } else if (columns[i].type == "BLOB") {
        values[i] = Blob{rows.Text(i)};
      } else {
        values[i] = std::string_view(texts[i] = rows.Text(i));
      }
    }
    to.QueryWith(insert, values);
  }
  return count;
}

// So that no number is given twice, not even one whose row has been deleted.
void CopyCounter(Transaction& from, Transaction& to, const std::string& table) {
  const std::string key = ColumnsOf(from, table).front().name;
  if (!to.Execute("SELECT 1 WHERE pg_get_serial_sequence(?, ?) IS NOT NULL", table, key)) return;
  const int64_t last =
      std::max(from.Integer(absl::StrCat("SELECT max(", key, ") FROM ", table)),
               from.Integer("SELECT max(seq) FROM sqlite_sequence WHERE name = ?", table));
  to.Execute("SELECT setval(pg_get_serial_sequence(?, ?), ?, false)", table, key, last + 1);
}

void QueueUnfinished(Transaction& from, Transaction& to) {
  for (Rows rows = from.Query("SELECT submissions.submission, request FROM submissions "
                              "JOIN requests ON requests.submission = number WHERE ended = 0");
       rows.Next();) {
    const auto submission = rows.Parse<v1::Submission>(0);
    Tasks::AddScan(to, submission, rows.Parse<v1::SubmitRequest>(1).device(), std::nullopt);
    if (submission.state() == v1::SUBMISSION_STATE_RUNNING)
      Tasks::ReplaceScanWithJobs(to, submission);
  }
}

int64_t CopyAll(Transaction& from, Transaction& to) {
  const std::vector<std::string> tables = TablesOf(from);
  for (const std::string& table : tables) {
    if (!to.Execute(absl::StrCat("SELECT 1 FROM ", table, " LIMIT 1"))) continue;
    Abort(absl::InvalidArgumentError(absl::StrCat("the PostgreSQL store holds ", table,
                                                  " already. Copy into an empty database")));
  }
  int64_t count = 0;
  for (const std::string& table : tables) {
    count += CopyRows(from, to, table);
    CopyCounter(from, to, table);
  }
  QueueUnfinished(from, to);
  to.ExecuteScript("ANALYZE " + absl::StrJoin(tables, ", "));
  return count;
}

}  // namespace

absl::StatusOr<int64_t> CopyToPostgres(const std::filesystem::path& folder,
                                       const PostgresOptions& options) {
  if (std::error_code ignored; !std::filesystem::exists(Store::FileIn(folder), ignored))
    return absl::InvalidArgumentError(absl::StrCat("there is no store in ", folder.string()));
  // What a server wrote meanwhile would be left behind.
  ASSIGN_OR_RETURN(const FolderLock lock, FolderLock::Take(folder));
  ASSIGN_OR_RETURN(const auto target, OpenPostgres(options));
  ASSIGN_OR_RETURN(const auto source, OpenSqlite(Store::FileIn(folder)));
  RETURN_IF_ERROR(Migrate(*source));
  RETURN_IF_ERROR(Migrate(*target));
  return target->Write([&](Transaction& to) {
    auto count = source->Read([&](Transaction& from) { return CopyAll(from, to); });
    if (!count.ok()) Abort(count.status());
    return *count;
  });
}

}  // namespace census
