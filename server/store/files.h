#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "census/v1/submission.pb.h"
#include "proto/support/sha256.h"
#include "server/core/limits.h"
#include "server/store/sql/database.h"

namespace census {

// Uploaded files by content hash. They are kept in chunks, so that none is ever in memory whole.
// Thread-safe.
class Files {
 public:
  // Receives files chunk by chunk, and commits them in batches. Not thread-safe.
  class Upload {
   public:
    explicit Upload(Files& files, size_t max_bytes = limits::kUploadBytes)
        : database_(files.database_), max_bytes_(max_bytes) {}

    // Returns INVALID_ARGUMENT if a file or the upload is too large, or a file doesn't match
    // `sha256`. `size` is that of the whole file, if it is known.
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

    Database& database_;
    const size_t max_bytes_;
    size_t bytes_ = 0;
    std::optional<OpenFile> open_;
    // By hash. In that order, two uploads of the same files can't deadlock.
    std::map<std::string, Blob> pending_chunks_;
    std::map<std::string, std::string> pending_files_;
    size_t pending_bytes_ = 0;
    int file_count_ = 0;
  };

  explicit Files(Database& database) : database_(database) {}

  // From the column `chunks`.
  static std::vector<std::string> ChunksOf(std::string_view hashes);

  // Aborts with FAILED_PRECONDITION if one of its files is not stored.
  static void Require(Transaction& sql, const v1::Repository& repository);
  // The same, for a caller outside the store.
  absl::Status Require(const v1::Repository& repository);

  // Those of `sha256s` that aren't stored, each once.
  absl::StatusOr<std::vector<std::string>> Missing(std::span<const std::string> sha256s);

  // Passes a file's chunks, at least one, to `consume`, and stops at its first error. Returns
  // NOT_FOUND for a file that is not stored.
  absl::Status Read(const std::string& sha256,
                    absl::FunctionRef<absl::Status(std::string data, bool last)> consume);

 private:
  Database& database_;
};

}  // namespace census
