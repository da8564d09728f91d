#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

struct git_repository;
struct git_index;

namespace census::client {

// What git knows about a folder. It honours .gitignore files also where there is no checkout.
class Git {
 public:
  // `folder` must be canonical.
  explicit Git(const std::filesystem::path& folder);

  // The top of the checkout that the folder is part of, if it is.
  const std::optional<std::filesystem::path>& top() const { return top_; }

  // As in git, what is tracked is never ignored.
  bool Ignores(const std::filesystem::path& path, bool is_folder) const;

  // Both are empty if there is none.
  std::string Commit() const;
  std::string Branch() const;

  // Whether a commit has that name here.
  bool Knows(const std::string& revision) const;
  // Writes the files under `folder` at that commit to `target`, if `wanted` takes their path from
  // there.
  void Export(const std::string& revision, const std::filesystem::path& folder,
              const std::filesystem::path& target,
              const std::function<bool(const std::filesystem::path&)>& wanted) const;

 private:
  bool OpenCheckout(const std::filesystem::path& folder);

  std::unique_ptr<git_repository, void (*)(git_repository*)> repository_;
  std::unique_ptr<git_index, void (*)(git_index*)> index_;
  std::filesystem::path work_tree_;
  std::optional<std::filesystem::path> top_;
};

}  // namespace census::client
