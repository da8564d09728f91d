#include "client/git.h"

#include <git2/sys/repository.h>

#include <git2.h>

#include "client/errors.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

using Reference = std::unique_ptr<git_reference, void (*)(git_reference*)>;

Reference Head(git_repository* repository) {
  git_reference* head = nullptr;
  if (repository != nullptr) git_repository_head(&head, repository);
  return {head, git_reference_free};
}

}  // namespace

Git::Git(const fs::path& folder)
    : repository_(nullptr, git_repository_free), index_(nullptr, git_index_free) {
  [[maybe_unused]] static const int kInitialized = git_libgit2_init();
  // CI checkouts often belong to another user. We only read, and run no hooks.
  git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
  if (OpenCheckout(folder)) {
    top_ = work_tree_;
    return;
  }
  git_repository* bare = nullptr;
  git_config* no_settings = nullptr;
  if (git_repository_new(&bare) != 0 || git_config_new(&no_settings) != 0) throw std::bad_alloc();
  repository_.reset(bare);
  index_.reset();
  git_repository_set_config(bare, no_settings);
  git_config_free(no_settings);
  work_tree_ = folder;
  if (git_repository_set_workdir(bare, folder.c_str(), 0) != 0) {
    throw BadInput(folder.string() + ": " + git_error_last()->message);
  }
}

bool Git::OpenCheckout(const fs::path& folder) {
  git_repository* found = nullptr;
  if (git_repository_open_ext(&found, folder.c_str(), 0, nullptr) != 0) return false;
  repository_.reset(found);
  if (git_repository_workdir(found) == nullptr) return false;
  work_tree_ = fs::canonical(git_repository_workdir(found));
  git_index* index = nullptr;
  git_repository_index(&index, found);
  index_.reset(index);
  // A folder that the checkout ignores, such as a download, is no part of it.
  return folder == work_tree_ || !Ignores(folder, /*is_folder=*/true);
}

bool Git::Ignores(const fs::path& path, bool is_folder) const {
  const std::string relative =
      path.lexically_relative(work_tree_).string() + (is_folder ? "/" : "");
  int ignored = 0;
  git_ignore_path_is_ignored(&ignored, repository_.get(), relative.c_str());
  if (ignored == 0 || !index_) return ignored != 0;
  return (is_folder ? git_index_find_prefix(nullptr, index_.get(), relative.c_str())
                    : git_index_find(nullptr, index_.get(), relative.c_str())) != 0;
}

std::string Git::Commit() const {
  const Reference head = Head(top_ ? repository_.get() : nullptr);
  return head ? git_oid_tostr_s(git_reference_target(head.get())) : "";
}

std::string Git::Branch() const {
  const Reference head = Head(top_ ? repository_.get() : nullptr);
  return head && git_reference_is_branch(head.get()) != 0 ? git_reference_shorthand(head.get())
                                                          : "";
}

}  // namespace census::client
