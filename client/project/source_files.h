// Chooses the files to upload. All paths in and out are absolute, under a canonical root.

#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "client/project/work_tree.h"

namespace census::client {

struct SourceFile {
  std::filesystem::path path;
  bool import_only = false;
};

// A Python file or a notebook, by its name.
bool IsSource(const std::filesystem::path& path);

bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

struct Walked {
  // Sorted.
  std::vector<SourceFile> files;
  // Where more of them may be: a folder that was closed to it, and what git has left off the disk.
  std::set<std::filesystem::path> unseen;
};

// The Python files and notebooks under `root`. Leaves out what git ignores, what is installed in
// an environment, and links that lead out of the root.
Walked WalkSources(const std::filesystem::path& root, WorkTree& git);

// The Python files under `root` that `files` may import, directly or not. It goes by the words in
// import statements, and errs on the side of too many.
std::vector<SourceFile> ImportedSources(const std::set<std::filesystem::path>& files,
                                        const std::filesystem::path& root, WorkTree& git);

}  // namespace census::client
