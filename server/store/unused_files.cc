#include "server/store/unused_files.h"

#include <map>

#include <absl/strings/str_join.h>

#include "census/v1/service.pb.h"
#include "server/core/status_macros.h"
#include "server/store/files.h"

namespace census {
namespace {

using Hashes = std::set<std::string>;

struct Unused {
  // By submitter.
  std::map<std::string, Hashes> uploads;
  Hashes files;
  Hashes chunks;
};

void SpareUnscanned(Transaction& sql, Unused& unused) {
  for (Rows rows = sql.Query("SELECT submitter, request FROM submissions "
                             "JOIN requests ON requests.submission = number "
                             "WHERE ended = 0 AND needed = ''");
       rows.Next();) {
    Hashes& own = unused.uploads[rows.Text(0)];
    const auto request = rows.Parse<v1::SubmitRequest>(1);
    for (const v1::Repository& repository : request.repositories()) {
      for (const v1::File& file : repository.files()) own.erase(file.sha256());
    }
  }
}

// A file of one chunk has that chunk's hash, so only the longer ones need reading.
void SpareChunksOfLongFiles(Transaction& sql, Hashes& chunks) {
  for (Rows rows = sql.Query("SELECT chunks FROM files WHERE length(chunks) > 64"); rows.Next();) {
    for (const std::string& chunk : SplitHashes(rows.Text(0))) chunks.erase(chunk);
  }
}

Unused FindUnused(Transaction& sql, int64_t cutoff) {
  Unused unused;
  for (Rows rows = sql.Query(
           "SELECT submitter, sha256 FROM uploads WHERE kept = 0 AND upload_time <= ?", cutoff);
       rows.Next();)
    unused.uploads[rows.Text(0)].insert(rows.Text(1));
  for (Rows rows = sql.Query("SELECT sha256 FROM files WHERE NOT EXISTS "
                             "(SELECT 1 FROM uploads WHERE uploads.sha256 = files.sha256)");
       rows.Next();)
    unused.files.insert(rows.Text(0));
  for (Rows rows = sql.Query("SELECT sha256 FROM chunks WHERE NOT EXISTS "
                             "(SELECT 1 FROM files WHERE files.sha256 = chunks.sha256)");
       rows.Next();)
    unused.chunks.insert(rows.Text(0));
  SpareChunksOfLongFiles(sql, unused.chunks);
  std::erase_if(unused.chunks, [&](const std::string& chunk) {
    return sql.Integer("SELECT upload_time FROM chunks WHERE sha256 = ?", chunk) > cutoff;
  });
  return unused;
}

// Spares what has found a use since it was listed. Requires the only writer.
v1::CollectUploadsResponse Erase(Transaction& sql, Unused unused, int64_t cutoff) {
  SpareUnscanned(sql, unused);
  for (const auto& [submitter, sha256s] : unused.uploads) {
    for (Rows rows = sql.Query("DELETE FROM uploads WHERE submitter = ? AND kept = 0 "
                               "AND upload_time <= ? AND sha256" +
                                   sql.InList("?") + " RETURNING sha256",
                               submitter, cutoff, JsonList(sha256s));
         rows.Next();)
      unused.files.insert(rows.Text(0));
  }
  v1::CollectUploadsResponse erased;
  for (Rows rows = sql.Query("DELETE FROM files WHERE NOT EXISTS "
                             "(SELECT 1 FROM uploads WHERE uploads.sha256 = files.sha256) "
                             "AND sha256" +
                                 sql.InList("?") + " RETURNING chunks",
                             JsonList(unused.files));
       rows.Next();) {
    erased.set_file_count(erased.file_count() + 1);
    for (std::string& chunk : SplitHashes(rows.Text(0))) unused.chunks.insert(std::move(chunk));
  }
  SpareChunksOfLongFiles(sql, unused.chunks);
  for (Rows rows = sql.Query("DELETE FROM chunks WHERE NOT EXISTS "
                             "(SELECT 1 FROM files WHERE files.sha256 = chunks.sha256) AND sha256" +
                                 sql.InList("?") + " RETURNING length(data)",
                             JsonList(unused.chunks));
       rows.Next();)
    erased.set_freed_bytes(erased.freed_bytes() + rows.Integer(0));
  return erased;
}

// Lets those expire that none of the submitter's submissions needs, and returns them.
Hashes StopKeeping(Transaction& sql, const std::string& submitter, Hashes sha256s) {
  std::vector<int64_t> all;
  for (Rows rows = sql.Query("SELECT number FROM submissions WHERE submitter = ?", submitter);
       rows.Next();)
    all.push_back(rows.Integer(0));
  for (const int64_t submission : all) {
    for (const std::string& sha256 : UnusedFiles::NeededBy(sql, submission)) sha256s.erase(sha256);
  }
  sql.Execute("UPDATE uploads SET kept = 0 WHERE submitter = ? AND sha256" + sql.InList("?"),
              submitter, JsonList(sha256s));
  return sha256s;
}

}  // namespace

void UnusedFiles::Keep(Transaction& sql, const std::string& submitter, int64_t submission,
                       const Hashes& sha256s) {
  Hashes spare = NeededBy(sql, submission);
  std::erase_if(spare, [&](const std::string& sha256) { return sha256s.contains(sha256); });
  sql.Execute("UPDATE requests SET needed = ? WHERE submission = ?", absl::StrJoin(sha256s, ""),
              submission);
  sql.Execute(
      "UPDATE uploads SET kept = 1 WHERE submitter = ? AND kept = 0 AND sha256" + sql.InList("?"),
      submitter, JsonList(sha256s));
  if (!spare.empty()) StopKeeping(sql, submitter, std::move(spare));
}

Hashes UnusedFiles::NeededBy(Transaction& sql, int64_t submission) {
  Rows rows = sql.Query("SELECT needed FROM requests WHERE submission = ?", submission);
  const std::vector<std::string> needed = SplitHashes(rows.Next() ? rows.Text(0) : "");
  return {needed.begin(), needed.end()};
}

void UnusedFiles::Release(Transaction& sql, const std::string& submitter, Hashes sha256s) {
  Erase(sql, {.uploads = {{submitter, StopKeeping(sql, submitter, std::move(sha256s))}}},
        INT64_MAX);
}

absl::StatusOr<v1::CollectUploadsResponse> UnusedFiles::Collect(absl::Time cutoff) {
  const int64_t micros = absl::ToUnixMicros(cutoff);
  // The search takes long, and holds up no writer of a shared store.
  ASSIGN_OR_RETURN(Unused unused,
                   database_.Read([&](Transaction& sql) { return FindUnused(sql, micros); }));
  ASSIGN_OR_RETURN(v1::CollectUploadsResponse erased, database_.Write([&](Transaction& sql) {
    sql.Execute("DELETE FROM cache WHERE put_time > 0 AND put_time <= ?", micros);
    return Erase(sql, std::move(unused), micros);
  }));
  RETURN_IF_ERROR(database_.Compact(/*rewrites=*/false));
  return erased;
}

}  // namespace census
