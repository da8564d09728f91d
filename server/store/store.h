#pragma once

#include <filesystem>
#include <memory>

#include "server/store/awaited_requests.h"
#include "server/store/censuses.h"
#include "server/store/corrections.h"
#include "server/store/events.h"
#include "server/store/files.h"
#include "server/store/folder_lock.h"
#include "server/store/papers.h"
#include "server/store/replicas.h"
#include "server/store/repositories.h"
#include "server/store/result_cache.h"
#include "server/store/sql/postgres.h"
#include "server/store/submissions.h"
#include "server/store/tasks.h"
#include "server/store/tokens.h"
#include "server/store/unused_files.h"

namespace census {

// All that censusd keeps: in an SQLite file of its own, or in a PostgreSQL database that it shares
// with other replicas. Thread-safe.
class Store {
 public:
  // Creates or migrates the store in `folder`, and keeps other servers out of it. Returns the
  // errors of FolderLock and Migrate.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& folder);

  // For an administrator's command. It keeps nobody out, and a server may be using the store.
  static absl::StatusOr<std::unique_ptr<Store>> Visit(const std::filesystem::path& folder);

  // Creates or migrates the tables of a shared store. Each call makes a replica of its own.
  static absl::StatusOr<std::unique_ptr<Store>> Join(const PostgresOptions& options);

  static std::filesystem::path FileIn(const std::filesystem::path& folder) {
    return folder / "census.db";
  }

  explicit Store(std::unique_ptr<Database> database, std::filesystem::path folder = {},
                 FolderLock lock = {});

  bool is_shared() const { return database_->dialect() == Dialect::kPostgres; }
  // Empty if it is shared.
  const std::filesystem::path& folder() const { return folder_; }

  const Notifier& notifier() const { return database_->notifier(); }
  Tokens& tokens() { return tokens_; }
  UnusedFiles& unused_files() { return unused_files_; }
  Files& files() { return files_; }
  Events& events() { return events_; }
  ResultCache& cache() { return cache_; }
  Censuses& censuses() { return censuses_; }
  Submissions& submissions() { return submissions_; }
  Repositories& repositories() { return repositories_; }
  Papers& papers() { return papers_; }
  Corrections& corrections() { return corrections_; }

  // These require a shared store.
  Tasks& tasks() { return tasks_; }
  AwaitedRequests& awaited_requests() { return awaited_requests_; }
  Replicas& replicas() { return replicas_; }

 private:
  const std::filesystem::path folder_;
  FolderLock lock_;
  std::unique_ptr<Database> database_;
  const int64_t replica_id_;
  Tokens tokens_{*database_};
  UnusedFiles unused_files_{*database_};
  Files files_{*database_};
  Events events_{*database_};
  ResultCache cache_{*database_};
  Censuses censuses_{*database_};
  Repositories repositories_{*database_};
  Papers papers_{*database_};
  Corrections corrections_{*database_};
  Tasks tasks_{*database_, replica_id_};
  AwaitedRequests awaited_requests_{*database_, replica_id_};
  Replicas replicas_{*database_, replica_id_};
  Submissions submissions_{*database_, tasks_};
};

}  // namespace census
