// What git knows about the files that lie in a folder. All of it throws Error.

#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>

namespace census::client {

// The top of the checkout that a canonical folder is part of. One that the checkout ignores, such
// as a download, is no part of it.
std::optional<std::filesystem::path> CheckoutOf(const std::filesystem::path& folder);

// A submodule's files go by its own rules, and .gitignore files count also where there is no
// checkout. Paths are absolute, and under the root. Not thread-safe.
class WorkTree {
 public:
  // `root` must be canonical. A copy of a commit's files has no checkout, yet all of it is tracked.
  explicit WorkTree(const std::filesystem::path& root, bool is_copy = false);
  ~WorkTree();

  // As in git, what is tracked is never ignored.
  bool Ignores(const std::filesystem::path& path);
  // The file, or anything in the folder.
  bool Tracks(const std::filesystem::path& path);
  // False if there is no checkout. A link is asked about as itself.
  bool IsUntracked(const std::filesystem::path& file);
  // Whether the root's commit lacks the file, or has it otherwise. False if there is no checkout.
  bool IsUncommitted(const std::filesystem::path& file);
  // The submodules that are empty, and the sources that a sparse checkout leaves out, or the
  // outermost absent folder of each. It knows only the checkouts that it has been asked about.
  std::set<std::filesystem::path> NotCheckedOut();

  class Scope;

 private:
  // The innermost checkout that a canonical folder is in, or else the outermost folder with a
  // .gitignore. Null if there is neither.
  Scope* ScopeOf(const std::filesystem::path& folder);

  std::filesystem::path root_;
  bool is_copy_;
  std::map<std::filesystem::path, std::shared_ptr<Scope>> scopes_;
};

}  // namespace census::client
