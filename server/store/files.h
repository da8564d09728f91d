#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "server/core/sha256.h"
#include "server/store/database.h"

namespace census {

// Uploaded files by content hash. They are kept in chunks, so that none is ever in memory whole.
// Thread-safe.
class Files {
 public:
  // Receives files chunk by chunk, and commits them in batches. Not thread-safe.
  class Upload {
   public:
    explicit Upload(Files& files) : database_(files.database_) {}

    // Returns INVALID_ARGUMENT if a file is too large or doesn't match `sha256`.
    absl::Status Add(const std::string& sha256, std::string data, bool last);

    // Commits the rest, and returns the number of files.
    absl::StatusOr<int> Finish();

   private:
    struct OpenFile {
      std::string sha256;
      Sha256 hash;
      std::string chunks;
      size_t size = 0;
    };

    absl::Status Commit();

    Database& database_;
    std::optional<OpenFile> open_;
    std::vector<std::pair<std::string, std::string>> pending_chunks_;
    std::vector<std::pair<std::string, std::string>> pending_files_;
    size_t pending_bytes_ = 0;
    int file_count_ = 0;
  };

  explicit Files(Database& database) : database_(database) {}

  // Those of `sha256s` that aren't stored, each once.
  absl::StatusOr<std::vector<std::string>> Missing(std::span<const std::string> sha256s);

  // Passes a file's chunks, at least one, to `consume`, and stops at its first error.
  absl::Status Read(const std::string& sha256,
                    absl::FunctionRef<absl::Status(std::string data, bool last)> consume);

 private:
  Database& database_;
};

}  // namespace census
