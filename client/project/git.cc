#include "client/project/git.h"

#include <git2/sys/repository.h>

#include <fstream>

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

using Object = std::unique_ptr<git_object, void (*)(git_object*)>;

Object Lookup(git_repository* repository, const std::string& specification) {
  git_object* object = nullptr;
  git_revparse_single(&object, repository, specification.c_str());
  return {object, git_object_free};
}

void ExportTree(const git_object& tree, const fs::path& path, const fs::path& target,
                const std::function<bool(const fs::path&)>& wanted) {
  const auto* entries = reinterpret_cast<const git_tree*>(&tree);
  for (size_t i = 0; i < git_tree_entrycount(entries); ++i) {
    const git_tree_entry* entry = git_tree_entry_byindex(entries, i);
    const fs::path name = git_tree_entry_name(entry);
    const bool is_folder = git_tree_entry_type(entry) == GIT_OBJECT_TREE;
    if (name == ".." || name.has_parent_path() ||
        git_tree_entry_filemode(entry) == GIT_FILEMODE_LINK || !(is_folder || wanted(path / name)))
      continue;
    git_object* found = nullptr;
    // A submodule, or what a partial clone lacks.
    if (git_tree_entry_to_object(&found, git_object_owner(&tree), entry) != 0) continue;
    const Object object(found, git_object_free);
    if (is_folder) {
      ExportTree(*object, path / name, target, wanted);
    } else if (git_object_type(found) == GIT_OBJECT_BLOB) {
      const auto* blob = reinterpret_cast<const git_blob*>(found);
      fs::create_directories(target / path);
      std::ofstream(target / path / name, std::ios::binary)
          .write(static_cast<const char*>(git_blob_rawcontent(blob)),
                 static_cast<std::streamsize>(git_blob_rawsize(blob)));
    }
  }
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

bool Git::Knows(const std::string& revision) const {
  return top_ && Lookup(repository_.get(), revision + "^{commit}");
}

void Git::Export(const std::string& revision, const fs::path& folder, const fs::path& target,
                 const std::function<bool(const fs::path&)>& wanted) const {
  const std::string inside =
      folder == work_tree_ ? "" : folder.lexically_relative(work_tree_).string();
  const Object tree = Lookup(repository_.get(), revision + "^{commit}:" + inside);
  if (tree && git_object_type(tree.get()) == GIT_OBJECT_TREE) ExportTree(*tree, "", target, wanted);
}

}  // namespace census::client
