#pragma once

#include <map>
#include <optional>
#include <string>

#include <absl/synchronization/mutex.h>

#include "client/check/lock.h"
#include "client/project/source_tree.h"

namespace census::client {

// Finds the code that a lock was made from. Thread-safe. Throws Error.
class OldCode {
 public:
  // `base` is a git revision, or empty. Throws if the checkout lacks it.
  OldCode(const Config& config, std::filesystem::path lock_file, const std::string& base);

  // The code with the locked sha: at the base, in git's history, or on the server. It has the
  // arguments of `declaration`, and may be run only while this lives.
  std::optional<Candidate> Find(Session& session, const Locked& locked,
                                const v1::Declaration& declaration);

  // Whatever the base has under that name, or without a base the last commit.
  std::optional<Candidate> FindAny(Session& session, const Locked& locked,
                                   const v1::Declaration& declaration);

 private:
  // With that sha, unless it is empty.
  std::optional<Candidate> At(Session& session, const std::string& commit, const Locked& locked,
                              v1::Declaration declaration, const std::string& code_sha)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Config& config_;
  const std::filesystem::path lock_file_;
  absl::Mutex mutex_;
  const Git git_ ABSL_GUARDED_BY(mutex_);
  const std::string base_;
  // By commit.
  std::map<std::string, SourceTree> trees_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace census::client
