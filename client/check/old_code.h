#pragma once

#include <optional>
#include <string>

#include "client/check/lock.h"
#include "client/project/candidate.h"
#include "client/project/git.h"

namespace census::client {

// Finds the code that a lock was made from, to compare the present code with. Throws Error.
class OldCode {
 public:
  struct Found {
    v1::Diff diff;
    // The old definition, or its whole file.
    std::string text;
  };

  // `base` is a git revision, or empty. Throws if the checkout at `root` lacks it.
  OldCode(const Options& options, const std::filesystem::path& root, std::string base);

  // From the base, or else from the server or the last commit, if the locked code is there. Nothing
  // if it is not.
  std::optional<Found> DiffAgainst(Session& session, const Locked& before,
                                   const Candidate& now) const;

 private:
  std::optional<Found> FromServer(Session& session, const Locked& before,
                                  const Candidate& now) const;
  std::optional<Found> FromGit(Session& session, const std::string& revision, const Locked& before,
                               const Candidate& now) const;

  const Options& options_;
  std::filesystem::path root_;
  std::string base_;
  Git git_;
};

}  // namespace census::client
