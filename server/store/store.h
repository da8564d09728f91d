#pragma once

#include <filesystem>
#include <memory>

#include "server/ipc/descriptor.h"
#include "server/store/censuses.h"
#include "server/store/corrections.h"
#include "server/store/database.h"
#include "server/store/events.h"
#include "server/store/files.h"
#include "server/store/membership.h"
#include "server/store/papers.h"
#include "server/store/result_cache.h"
#include "server/store/submissions.h"
#include "server/store/tokens.h"
#include "server/store/unused_files.h"

namespace census {

// All that censusd keeps, in one SQLite file. Thread-safe.
class Store {
 public:
  // Creates or migrates the store in `folder`, and keeps other servers out of it.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& folder);

  // For an administrator's command. It keeps nobody out, and a server may be using the store.
  static absl::StatusOr<std::unique_ptr<Store>> Visit(const std::filesystem::path& folder);

  static std::filesystem::path FileIn(const std::filesystem::path& folder) {
    return folder / "census.db";
  }
  // Creates the folder. Returns FAILED_PRECONDITION while another process has the lock.
  static absl::StatusOr<Descriptor> Lock(const std::filesystem::path& folder);

  Store(std::filesystem::path folder, Descriptor lock, std::unique_ptr<Database> database)
      : folder_(std::move(folder)), lock_(std::move(lock)), database_(std::move(database)) {}

  const std::filesystem::path& folder() const { return folder_; }
  Tokens& tokens() { return tokens_; }
  UnusedFiles& unused_files() { return unused_files_; }
  Files& files() { return files_; }
  Events& events() { return events_; }
  ResultCache& cache() { return cache_; }
  Censuses& censuses() { return censuses_; }
  Submissions& submissions() { return submissions_; }
  Papers& papers() { return papers_; }
  Corrections& corrections() { return corrections_; }

 private:
  const std::filesystem::path folder_;
  Descriptor lock_;
  std::unique_ptr<Database> database_;
  Tokens tokens_{*database_};
  UnusedFiles unused_files_{*database_};
  Files files_{*database_};
  Events events_{*database_};
  ResultCache cache_{*database_};
  Censuses censuses_{*database_};
  Papers papers_{*database_};
  Membership membership_{events_};
  Submissions submissions_{*database_, events_, membership_};
  Corrections corrections_{*database_, membership_, submissions_};
};

}  // namespace census
