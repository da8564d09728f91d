#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include "census/v1/submission.pb.h"
#include "proto/support/sha256.h"
#include "server/core/limits.h"
#include "server/store/sql/database.h"

namespace census {

// That of no bytes. Every submitter has this file.
inline constexpr std::string_view kEmptyFile =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

// From a column that has them end to end.
std::vector<std::string> SplitHashes(std::string_view hashes);

// Uploaded files by content hash. They are kept in chunks, so that none is ever in memory whole.
// A hash is no secret, so a submitter can use only the files that it has sent itself. Thread-safe.
class Files {
 public:
  // Receives files chunk by chunk, and commits them in batches. Not thread-safe.
  class Upload {
   public:
    struct Options {
      std::string submitter;
      // For all that the submitter has stored.
      std::optional<int64_t> quota_bytes;
      size_t max_bytes = limits::kUploadBytes;
    };

    Upload(Files& files, Options options)
        : database_(files.database_), options_(std::move(options)) {}

    // Returns INVALID_ARGUMENT if a file or the upload is too large, or a file doesn't match
    // `sha256`, and FAILED_PRECONDITION past the quota. `size` is that of the whole file, if it is
    // known.
    absl::Status Add(const std::string& sha256, std::string_view data, bool last, int64_t size = 0);

    // Commits the rest, and returns the number of files.
    absl::StatusOr<int> Finish();

   private:
    struct OpenFile {
      std::string sha256;
      Sha256 hash;
      std::string chunks;
      // What follows them, and doesn't fill a chunk yet.
      std::string rest;
      size_t size = 0;
    };

    void CutChunk(OpenFile& file);
    absl::Status CommitIfDue();
    absl::Status Commit();
    void CheckQuota(Transaction& sql) const;

    Database& database_;
    const Options options_;
    size_t bytes_ = 0;
    std::optional<OpenFile> open_;
    // By hash. In that order, two uploads of the same files can't deadlock.
    std::map<std::string, Blob> pending_chunks_;
    std::map<std::string, OpenFile> pending_files_;
    size_t pending_bytes_ = 0;
    int file_count_ = 0;
  };

  explicit Files(Database& database) : database_(database) {}

  // Held to change the submitter's rows of `uploads`.
  static std::string LockOf(const std::string& submitter) { return "uploads/" + submitter; }

  // Aborts with FAILED_PRECONDITION if the submitter lacks one of its files.
  static void Require(Transaction& sql, const std::string& submitter,
                      const v1::Repository& repository);
  // The same, for a caller outside the store.
  absl::Status Require(const std::string& submitter, const v1::Repository& repository);

  // Those of `sha256s` that the submitter lacks. An upload from before `fresh_since` counts only if
  // a submission needs it.
  static std::set<std::string> Missing(Transaction& sql, const std::string& submitter,
                                       std::set<std::string> sha256s,
                                       absl::Time fresh_since = absl::UnixEpoch());
  absl::StatusOr<std::set<std::string>> Missing(const std::string& submitter,
                                                std::set<std::string> sha256s,
                                                absl::Time fresh_since = absl::UnixEpoch());

  // Passes a file's chunks, at least one, to `consume`, and stops at its first error. Returns
  // NOT_FOUND for a file that is not stored.
  absl::Status Read(const std::string& sha256,
                    absl::FunctionRef<absl::Status(std::string data, bool last)> consume);

 private:
  Database& database_;
};

}  // namespace census
