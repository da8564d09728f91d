#include "server/store/unused_files.h"

#include <absl/container/flat_hash_set.h>

#include "census/v1/service.pb.h"
#include "server/core/status_macros.h"
#include "server/store/files.h"

namespace census {
namespace {

using Hashes = absl::flat_hash_set<std::string>;

// Takes the files of the next few submissions after `last` out of `unused`, and moves `last` on.
// Returns whether there were any.
bool StrikeOutUsed(Transaction& sql, int64_t& last, Hashes& unused) {
  const int64_t before = last;
  for (Rows rows = sql.Query("SELECT submission, request FROM requests WHERE submission > ? "
                             "ORDER BY submission LIMIT 32",
                             before);
       rows.Next();) {
    last = rows.Integer(0);
    const auto request = rows.Parse<v1::SubmitRequest>(1);
    for (const v1::Repository& repository : request.repositories()) {
      for (const v1::File& file : repository.files()) unused.erase(file.sha256());
    }
  }
  return last != before;
}

// Returns their size.
int64_t EraseLooseChunks(Transaction& sql) {
  Hashes loose;
  for (Rows rows = sql.Query("SELECT sha256 FROM chunks"); rows.Next();) loose.insert(rows.Text(0));
  for (Rows rows = sql.Query("SELECT chunks FROM files"); rows.Next();) {
    for (const std::string& chunk : Files::ChunksOf(rows.Text(0))) loose.erase(chunk);
  }
  int64_t bytes = 0;
  for (const std::string& chunk : loose)
    bytes += sql.Integer("DELETE FROM chunks WHERE sha256 = ? RETURNING length(data)", chunk);
  return bytes;
}

// Shrinks the store's file. Returns whether it did.
bool ReleaseSomePages(Transaction& sql) {
  const int64_t before = sql.Integer("PRAGMA freelist_count");
  sql.ExecuteScript("PRAGMA incremental_vacuum(1024)");
  return sql.Integer("PRAGMA freelist_count") < before;
}

}  // namespace

absl::StatusOr<v1::CollectUploadsResponse> UnusedFiles::Collect(absl::Time cutoff) {
  Hashes unused;
  RETURN_IF_ERROR(database_.Read([&](Transaction& sql) {
    for (Rows rows = sql.Query("SELECT sha256 FROM files"); rows.Next();)
      unused.insert(rows.Text(0));
  }));
  // In many short transactions, so that the server goes on.
  int64_t last = 0;
  for (bool more = true; more;) {
    ASSIGN_OR_RETURN(
        more, database_.Read([&](Transaction& sql) { return StrikeOutUsed(sql, last, unused); }));
  }
  const auto erase = [&](Transaction& sql) {
    while (StrikeOutUsed(sql, last, unused)) {
    }
    int count = 0;
    for (const std::string& sha256 : unused) {
      if (sql.Execute("DELETE FROM files WHERE sha256 = ? AND upload_time <= ? RETURNING 1", sha256,
                      absl::ToUnixMicros(cutoff)))
        ++count;
    }
    v1::CollectUploadsResponse collected;
    collected.set_file_count(count);
    collected.set_freed_bytes(EraseLooseChunks(sql));
    sql.Execute("DELETE FROM scans");
    return collected;
  };
  ASSIGN_OR_RETURN(v1::CollectUploadsResponse collected, database_.Write(erase));
  // PostgreSQL's autovacuum sees to this by itself.
  for (bool more = database_.dialect() == Dialect::kSqlite; more;) {
    ASSIGN_OR_RETURN(more, database_.Write(&ReleaseSomePages));
  }
  return collected;
}

}  // namespace census
