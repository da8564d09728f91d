#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "client/project/candidate.h"
#include "client/project/config.h"
#include "client/project/git.h"
#include "client/project/temporary_folder.h"

namespace census::client {

// A project's source and settings files, and the archives that its configuration names, as they are
// now or as a commit has them. Paths are relative to the project's root. Thread-safe. Throws Error.
class SourceTree {
 public:
  // What FindImplementations is to look for, and where.
  struct Search {
    std::set<std::string> paths;
    // Only their paths and symbols count.
    std::vector<v1::Declaration> declarations;
    std::vector<std::string> names;
    bool all = false;
  };

  // The working tree, with untracked files and without ignored ones.
  explicit SourceTree(const Config& config);
  // A temporary copy. `git` is for the configuration's root.
  SourceTree(const Config& config, const Git& git, const std::string& commit);

  // The SHA-256 of each file, by its path.
  const std::map<std::string, std::string>& hashes() const { return hashes_; }
  // Empty if there is no such file.
  std::string Read(const std::string& path) const;

  // Paths and declarations of files that aren't here are left out.
  v1::FindImplementationsResponse Find(Session& session, const Search& search) const;
  // It may be run only while this lives.
  Candidate CandidateFor(const v1::Declaration& declaration) const;

 private:
  void Collect(const Config& config, const std::filesystem::path& folder,
               const std::string& copy_of);

  std::shared_ptr<TemporaryFolder> copy_;
  Bundle bundle_;
  std::map<std::string, std::string> hashes_;
};

}  // namespace census::client
