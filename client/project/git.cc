#include "client/project/git.h"

#include <git2/sys/repository.h>

#include <fstream>
#include <map>

#include <absl/strings/str_cat.h>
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

std::string IdOf(const git_oid* id) { return git_oid_tostr_s(id); }

std::optional<std::string> ContentOf(const Object& object) {
  if (!object || git_object_type(object.get()) != GIT_OBJECT_BLOB) return std::nullopt;
  const auto* blob = reinterpret_cast<const git_blob*>(object.get());
  return std::string(static_cast<const char*>(git_blob_rawcontent(blob)), git_blob_rawsize(blob));
}

// Passes on HEAD and its ancestors, newest first, while `visit` returns true.
void WalkHistory(git_repository* repository, const git_oid* hidden,
                 const std::function<bool(const git_commit&)>& visit) {
  git_revwalk* made = nullptr;
  if (git_revwalk_new(&made, repository) != 0) throw std::bad_alloc();
  const std::unique_ptr<git_revwalk, void (*)(git_revwalk*)> walk(made, git_revwalk_free);
  if (git_revwalk_push_head(made) != 0) return;
  if (hidden != nullptr) git_revwalk_hide(made, hidden);
  for (git_oid id; git_revwalk_next(&id, made) == 0;) {
    const Object commit = Lookup(repository, IdOf(&id));
    if (!commit || !visit(*reinterpret_cast<const git_commit*>(commit.get()))) return;
  }
}

// Writes the files of a tree, and lists what is left to do.
struct Exporter {
  void Write(const git_object& tree, const fs::path& path) {
    const auto* entries = reinterpret_cast<const git_tree*>(&tree);
    fs::create_directories(target / path);
    for (size_t i = 0; i < git_tree_entrycount(entries); ++i) {
      const git_tree_entry* entry = git_tree_entry_byindex(entries, i);
      const fs::path name = git_tree_entry_name(entry);
      const git_filemode_t mode = git_tree_entry_filemode(entry);
      if (name == ".." || name.has_parent_path()) continue;
      if (mode == GIT_FILEMODE_COMMIT) submodules[path / name] = IdOf(git_tree_entry_id(entry));
      if (mode != GIT_FILEMODE_TREE && mode != GIT_FILEMODE_LINK && !wanted(path / name)) continue;
      git_object* found = nullptr;
      if (git_tree_entry_to_object(&found, git_object_owner(&tree), entry) != 0) {
        throw BadInput(
            absl::StrCat("git lacks an earlier ", (path / name).string(),
                         ", as in a partial clone. Try: git fetch --refetch --no-filter"));
      }
      const Object object(found, git_object_free);
      if (git_object_type(found) == GIT_OBJECT_TREE) {
        Write(*object, path / name);
      } else if (mode == GIT_FILEMODE_LINK) {
        links[path / name] = ContentOf(object).value_or("");
      } else if (!(std::ofstream(target / path / name, std::ios::binary)
                   << ContentOf(object).value_or("") << std::flush)) {
        throw BadInput("cannot write " + (target / path / name).string());
      }
    }
  }

  fs::path target;
  std::function<bool(const fs::path&)> wanted;
  // With their commits.
  std::map<fs::path, std::string> submodules;
  std::map<fs::path, fs::path> links;
};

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

std::string Git::Resolve(const std::string& revision) const {
  if (!top_) return "";
  const Object commit = Lookup(repository_.get(), revision + "^{commit}");
  return commit ? IdOf(git_object_id(commit.get())) : "";
}

bool Git::IsShallow() const { return top_ && git_repository_is_shallow(repository_.get()) == 1; }

std::string Git::MergeBase(const std::string& commit) const {
  const Object ours = Lookup(repository_.get(), "HEAD^{commit}");
  const Object theirs = Lookup(repository_.get(), commit);
  git_oid base;
  const bool found = ours && theirs &&
                     git_merge_base(&base, repository_.get(), git_object_id(ours.get()),
                                    git_object_id(theirs.get())) == 0;
  return found ? IdOf(&base) : "";
}

std::vector<std::string> Git::MessagesSince(const std::string& commit) const {
  std::vector<std::string> messages;
  const Object base = Lookup(repository_.get(), commit);
  WalkHistory(repository_.get(), git_object_id(base.get()), [&](const git_commit& later) {
    messages.emplace_back(git_commit_message(&later));
    return true;
  });
  return messages;
}

std::vector<std::string> Git::CommitsChanging(const fs::path& file, size_t limit) const {
  const auto version = [&](const git_oid* commit) {
    const Object blob = Lookup(repository_.get(), IdOf(commit) + ":" + Inside(file));
    return blob ? IdOf(git_object_id(blob.get())) : "";
  };
  std::vector<std::string> commits;
  // About a second's worth.
  int left = 20'000;
  WalkHistory(repository_.get(), nullptr, [&](const git_commit& commit) {
    const std::string own = version(git_commit_id(&commit));
    bool is_inherited = own.empty();
    for (unsigned i = 0; i < git_commit_parentcount(&commit); ++i)
      is_inherited = is_inherited || version(git_commit_parent_id(&commit, i)) == own;
    if (!is_inherited) commits.push_back(IdOf(git_commit_id(&commit)));
    return commits.size() < limit && --left > 0;
  });
  return commits;
}

std::optional<std::string> Git::ContentAt(const std::string& commit, const fs::path& file) const {
  return ContentOf(Lookup(repository_.get(), commit + ":" + Inside(file)));
}

std::optional<std::string> Git::ContentAtMergeBase(const fs::path& file) const {
  const git_index_entry* entry =
      index_ ? git_index_get_bypath(index_.get(), Inside(file).c_str(), GIT_INDEX_STAGE_ANCESTOR)
             : nullptr;
  if (entry == nullptr) return std::nullopt;
  return ContentOf(Lookup(repository_.get(), IdOf(&entry->id)));
}

std::string Git::Inside(const fs::path& path) const {
  const fs::path real = fs::weakly_canonical(path);
  return real == work_tree_ ? "" : real.lexically_relative(work_tree_).string();
}

void Git::Export(const std::string& commit, const fs::path& folder, const fs::path& target,
                 const std::function<bool(const fs::path&)>& wanted) const {
  const Object tree = Lookup(repository_.get(), commit + ":" + Inside(folder));
  if (!tree || git_object_type(tree.get()) != GIT_OBJECT_TREE) return;
  Exporter exporter{.target = target, .wanted = wanted};
  exporter.Write(*tree, "");
  // So that no submodule's link is where another is then written.
  for (const auto& [path, _] : exporter.submodules) fs::create_directories(target / path);
  for (const auto& submodule : exporter.submodules) {
    const fs::path& path = submodule.first;
    if (!fs::exists(folder / path / ".git")) continue;
    Git(folder / path)
        .Export(submodule.second, folder / path, target / path,
                [&](const fs::path& inner) { return wanted(path / inner); });
  }
  // Last, so that nothing is written through one.
  for (const auto& [path, to] : exporter.links) {
    std::error_code ignored;
    fs::create_symlink(to, target / path, ignored);
  }
}

}  // namespace census::client
