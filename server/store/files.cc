#include "server/store/files.h"

#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>

#include "server/core/limits.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr size_t kChunkBytes = limits::kMiB;
constexpr size_t kBytesPerCommit = 2 * limits::kMiB;
constexpr size_t kHashDigits = 64;

absl::StatusOr<std::string> Lookup(Database& database, std::string_view query,
                                   std::string_view sha256) {
  return database.Read([&](Transaction& sql) {
    Rows rows = sql.Query(query, sha256);
    if (!rows.Next()) Abort(absl::NotFoundError(absl::StrCat("nothing is stored as ", sha256)));
    return rows.Text(0);
  });
}

}  // namespace

std::vector<std::string> SplitHashes(std::string_view hashes) {
  return absl::StrSplit(hashes, absl::ByLength(kHashDigits), absl::SkipEmpty());
}

absl::Status Files::Upload::Add(const std::string& sha256, std::string_view data, bool last,
                                int64_t size) {
  if (!open_) open_ = OpenFile{.sha256 = sha256};
  if (sha256 != open_->sha256) {
    return absl::InvalidArgumentError(
        absl::StrCat("the file ", open_->sha256, " had no last chunk before the next file began"));
  }
  open_->size += data.size();
  if (open_->size > limits::kFileBytes || std::cmp_greater(size, limits::kFileBytes)) {
    return absl::InvalidArgumentError(absl::StrCat("the file ", sha256, " is over the limit of ",
                                                   limits::kFileBytes / limits::kMiB, " MiB"));
  }
  bytes_ += data.size();
  if (bytes_ > options_.max_bytes) {
    return absl::InvalidArgumentError(absl::StrCat("the upload is over the limit of ",
                                                   options_.max_bytes / limits::kMiB, " MiB"));
  }
  open_->hash.Add(data);
  OpenFile& file = *open_;
  // The store's chunks have one size, however the caller cuts the file.
  while (file.rest.size() + data.size() > kChunkBytes) {
    const size_t room = kChunkBytes - file.rest.size();
    file.rest += data.substr(0, room);
    data.remove_prefix(room);
    CutChunk(file);
    RETURN_IF_ERROR(CommitIfDue());
  }
  file.rest += data;
  if (!last) return absl::OkStatus();
  if (const std::string actual = file.hash.Finish(); actual != sha256) {
    return absl::InvalidArgumentError(
        absl::StrCat("a file was announced as '", sha256, "', but its SHA-256 is ", actual));
  }
  CutChunk(file);
  pending_files_.emplace(sha256, std::move(file));
  open_.reset();
  ++file_count_;
  return CommitIfDue();
}

void Files::Upload::CutChunk(OpenFile& file) {
  std::string chunk = Sha256().Add(file.rest).Finish();
  file.chunks += chunk;
  pending_bytes_ += file.rest.size() + (3 * kHashDigits);
  pending_chunks_.emplace(std::move(chunk), Blob{std::exchange(file.rest, {})});
}

absl::Status Files::Upload::CommitIfDue() {
  return pending_bytes_ < kBytesPerCommit ? absl::OkStatus() : Commit();
}

absl::StatusOr<int> Files::Upload::Finish() {
  RETURN_IF_ERROR(Commit());
  if (open_) {
    return absl::InvalidArgumentError(
        absl::StrCat("the upload ended inside the file ", open_->sha256));
  }
  return file_count_;
}

absl::Status Files::Upload::Commit() {
  pending_bytes_ = 0;
  return database_.WriteAlongside([&](Transaction& sql) {
    sql.Lock({LockOf(options_.submitter)});
    const int64_t now = absl::ToUnixMicros(absl::Now());
    for (const auto& [sha256, data] : std::exchange(pending_chunks_, {})) {
      sql.Execute("INSERT INTO chunks VALUES (?, ?, ?) ON CONFLICT DO NOTHING", sha256, data, now);
    }
    for (const auto& [sha256, file] : std::exchange(pending_files_, {})) {
      for (const std::string& chunk : SplitHashes(file.chunks)) {
        if (!sql.Execute("SELECT 1 FROM chunks WHERE sha256 = ?", chunk))
          Abort(
              absl::UnavailableError("unused uploads were erased during this one. Send it again"));
      }
      sql.Execute("INSERT INTO files VALUES (?, ?) ON CONFLICT DO NOTHING", sha256, file.chunks);
      sql.Execute(
          "INSERT INTO uploads VALUES (?1, ?2, ?3, ?4, 0) "
          "ON CONFLICT (submitter, sha256) DO UPDATE SET upload_time = ?4",
          options_.submitter, sha256, static_cast<int64_t>(file.size), now);
    }
    CheckQuota(sql);
  });
}

void Files::Upload::CheckQuota(Transaction& sql) const {
  if (!options_.quota_bytes) return;
  const int64_t stored = sql.Integer(
      "SELECT CAST(sum(size) AS BIGINT) FROM uploads WHERE submitter = ?", options_.submitter);
  if (std::cmp_less_equal(stored + (open_ ? open_->size : 0), *options_.quota_bytes)) return;
  Abort(absl::FailedPreconditionError(absl::StrCat(
      "the token '", options_.submitter, "' may store ", *options_.quota_bytes / limits::kMiB,
      " MiB of files, and this upload would pass that quota. Wait for unused uploads to expire, or "
      "ask an administrator to raise it or to delete old submissions")));
}

void Files::Require(Transaction& sql, const std::string& submitter,
                    const v1::Repository& repository) {
  std::set<std::string> sha256s;
  for (const v1::File& file : repository.files()) sha256s.insert(file.sha256());
  const std::set<std::string> missing = Missing(sql, submitter, std::move(sha256s));
  for (const v1::File& file : repository.files()) {
    if (!missing.contains(file.sha256())) continue;
    Abort(absl::FailedPreconditionError(
        absl::StrCat(file.path(), " (", file.sha256(), ") has not been uploaded")));
  }
}

absl::Status Files::Require(const std::string& submitter, const v1::Repository& repository) {
  return database_.Read([&](Transaction& sql) { Require(sql, submitter, repository); });
}

// In one statement, since a repository may have 20,000 files.
std::set<std::string> Files::Missing(Transaction& sql, const std::string& submitter,
                                     std::set<std::string> sha256s, absl::Time fresh_since) {
  sha256s.erase(std::string(kEmptyFile));
  for (Rows rows = sql.Query("SELECT sha256 FROM uploads WHERE submitter = ? "
                             "AND (kept = 1 OR upload_time >= ?) AND sha256" +
                                 sql.InList("?"),
                             submitter, absl::ToUnixMicros(fresh_since), JsonList(sha256s));
       rows.Next();)
    sha256s.erase(rows.Text(0));
  return sha256s;
}

absl::StatusOr<std::set<std::string>> Files::Missing(const std::string& submitter,
                                                     std::set<std::string> sha256s,
                                                     absl::Time fresh_since) {
  return database_.Read(
      [&](Transaction& sql) { return Missing(sql, submitter, std::move(sha256s), fresh_since); });
}

absl::Status Files::Read(const std::string& sha256,
                         absl::FunctionRef<absl::Status(std::string, bool)> consume) {
  if (sha256 == kEmptyFile) return consume("", true);
  ASSIGN_OR_RETURN(const std::string chunks,
                   Lookup(database_, "SELECT chunks FROM files WHERE sha256 = ?", sha256));
  const std::vector<std::string> hashes = SplitHashes(chunks);
  for (const std::string& chunk : hashes) {
    ASSIGN_OR_RETURN(std::string data,
                     Lookup(database_, "SELECT data FROM chunks WHERE sha256 = ?", chunk));
    RETURN_IF_ERROR(consume(std::move(data), &chunk == &hashes.back()));
  }
  return absl::OkStatus();
}

}  // namespace census
