// Chooses the files to upload. All paths in and out are absolute, under a canonical root.

#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "client/project/git.h"

namespace census::client {

struct SourceFile {
  std::filesystem::path path;
  bool import_only = false;
};

// A Python file or a notebook, by its name.
bool IsSource(const std::filesystem::path& path);

bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

// The Python files and notebooks under `root`, sorted. Leaves out what git ignores, virtual
// environments, and links that lead out of the root.
std::vector<SourceFile> WalkSources(const std::filesystem::path& root, const Git& git);

// The Python files under `root` that `files` may import, directly or not. It goes by the words in
// import statements, and errs on the side of too many.
std::vector<SourceFile> ImportedSources(const std::set<std::filesystem::path>& files,
                                        const std::filesystem::path& root, const Git& git);

}  // namespace census::client
