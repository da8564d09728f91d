#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace census::client {

// What git knows about the history of the checkout that a folder is in. Throws Error.
class Git {
 public:
  // `folder` must be canonical.
  explicit Git(const std::filesystem::path& folder);

  // The top of the checkout that the folder is part of, if it is.
  const std::optional<std::filesystem::path>& top() const { return top_; }

  // These three are empty if there is none.
  std::string Commit() const { return Resolve("HEAD"); }
  // The branch. For a detached HEAD, a remote's branch or a tag that is there, or else the commit.
  std::string Ref() const;
  // The URL of that remote.
  std::string Origin() const;

  // The id of the commit that has this name here. Empty if none has.
  std::string Resolve(const std::string& revision) const;
  bool IsShallow() const;

  // The rest is for a checkout, and takes the ids of commits.

  // The newest commit that both this one and HEAD descend from. Empty if there is none here.
  std::string MergeBase(const std::string& commit) const;
  // Those of the commits that HEAD descends from, and this one doesn't.
  std::vector<std::string> MessagesSince(const std::string& commit) const;
  // Up to `limit` commits that changed the file, from HEAD backwards.
  std::vector<std::string> CommitsChanging(const std::filesystem::path& file, size_t limit) const;

  // Both return nothing if there is no such file. The second is for one with a merge conflict.
  std::optional<std::string> ContentAt(const std::string& commit,
                                       const std::filesystem::path& file) const;
  std::optional<std::string> ContentAtMergeBase(const std::filesystem::path& file) const;

  // Writes the files under `folder` at that commit to `target`, if `wanted` takes their path from
  // there. Links are written too, and the submodules that are checked out.
  void Export(const std::string& commit, const std::filesystem::path& folder,
              const std::filesystem::path& target,
              const std::function<bool(const std::filesystem::path&)>& wanted) const;

 private:
  // Its output without the last line end, or nothing if it fails or there is no checkout.
  std::optional<std::string> Ask(std::vector<std::string> words) const;
  // As git names it.
  std::string Inside(const std::filesystem::path& path) const;

  std::optional<std::filesystem::path> top_;
};

}  // namespace census::client
