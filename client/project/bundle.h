// Turns paths on the command line into repositories to submit. Throws Error.

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "census/v1/submission.pb.h"
#include "client/project/config.h"
#include "client/project/upload.h"

namespace census::client {

struct Selection {
  // Files and folders. With none, the root of the configuration.
  std::vector<std::filesystem::path> paths;
  std::vector<std::string> names;
  std::vector<v1::Alias> aliases;
  bool all = false;
  // By default, census.toml in each path's root, or else in the current folder.
  std::filesystem::path config;
  // Says nothing about entries of the configuration that are unused, or whose file is missing.
  bool tolerant = false;
  // Takes a folder without source files too, since earlier ones may be gone from it.
  bool keeps_empty = false;
  // Name, ref, commit, licence and paper, as far as flags override them.
  v1::Repository overrides;
};

// From [NAME=]PATTERN, where NAME may be left out if the selection has just one. A new NAME joins
// its names, unless it takes all anyway.
void AddAliases(const std::vector<std::string>& given, Selection& selection);

struct Bundle {
  std::vector<v1::Repository> repositories;
  // One for each repository.
  std::vector<std::filesystem::path> roots;
  // One for each repository: whether a flag or the configuration gave its name, and its ref.
  struct Given {
    bool name = false;
    bool ref = false;
  };
  std::vector<Given> given;
  // From the configurations of all of them.
  std::vector<Acceptance> accepted;
  // By hash.
  std::map<std::string, Upload> files;
  // Set if the files are a copy of what this commit has under the root.
  std::string copy_of;
};

// Hashes the files, and uploads nothing. Throws for a path or a configuration that can't be used.
Bundle Collect(const Selection& selection);

// One repository, which may be empty, and has no declarations: the source files under `folder`, and
// the files that they or the configuration name. `folder` is the configuration's root, or a copy of
// what the commit `copy_of` has there.
Bundle CollectProject(const Config& config, const std::filesystem::path& folder,
                      const std::string& copy_of);

}  // namespace census::client
