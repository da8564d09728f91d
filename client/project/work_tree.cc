#include "client/project/work_tree.h"

#include <array>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "client/errors.h"
#include "client/project/git_command.h"
#include "client/project/source_files.h"
#include "client/project/temporary_folder.h"

namespace census::client {

namespace fs = std::filesystem;

namespace {

using Paths = std::set<std::string>;

Paths ListedBy(GitCommand&& command) {
  return absl::StrSplit(command.Finish(), '\0', absl::SkipEmpty());
}

// A copy of a submodule has a .git that leads nowhere. Any other that git refuses is an error.
bool IsTopOfCheckout(const fs::path& folder) {
  if (std::error_code ignored; !fs::exists(folder / ".git", ignored)) return false;
  GitCommand git(folder, {"--git-dir=.git", "rev-parse", "--git-dir"});
  if (git.TryFinish()) return true;
  if (absl::StrContains(git.Complaint(), "not a git repository") ||
      absl::StrContains(git.Complaint(), "invalid gitfile")) {
    return false;
  }
  throw BadInput(absl::StrCat("git can't read ", folder.string(), ": ", git.Complaint()));
}

}  // namespace

// One set of ignore rules. It asks git only for what is needed.
class WorkTree::Scope {
 public:
  // `outer` is that of the folder above, if that is under the root.
  Scope(fs::path top, bool is_checkout, Scope* outer)
      : top_(std::move(top)), is_checkout_(is_checkout), outer_(outer) {}

  bool Ignores(const fs::path& path) {
    if (!rules_) {
      std::vector<std::string> words = {"check-ignore", "--no-index", "--stdin", "-z", "-v", "-n"};
      if (!is_checkout_) words.insert(words.begin(), {EmptyRepository(), "--work-tree=."});
      rules_.emplace(top_, std::move(words));
    }
    // Without the ./, a leading colon would be taken for magic.
    rules_->Write(absl::StrCat("./", Inside(path), std::string_view("\0", 1)));
    std::array<std::string, 4> answer;
    for (std::string& field : answer) field = rules_->ReadUntil('\0');
    const std::string& pattern = answer[2];
    return !pattern.empty() && !pattern.starts_with('!') && !Tracks(path);
  }

  bool Tracks(const fs::path& path) {
    if (!is_checkout_) return false;
    const auto& index = Index();
    const std::string inside = Inside(path);
    const auto within = index.lower_bound(inside + "/");
    return index.contains(inside) ||
           (within != index.end() && within->first.starts_with(inside + "/"));
  }

  bool IsUntracked(const fs::path& file) { return is_checkout_ && !Tracks(file); }

  bool IsUncommitted(const fs::path& file) {
    if (!is_checkout_) return false;
    if (!changed_) LookForChanges();
    return is_off_commit_ || !Tracks(file) ||
           changed_->contains(Inside(file));  // NOLINT(bugprone-unchecked-optional-access)
  }

  void AddNotCheckedOut(std::set<fs::path>& paths) {
    if (!is_checkout_) return;
    std::error_code ignored;
    for (const auto& [inside, entry] : Index()) {
      if (!entry.is_submodule && !(entry.is_skipped && IsSource(inside))) continue;
      fs::path path = top_ / inside;
      if (fs::exists(entry.is_submodule ? path / ".git" : path, ignored)) continue;
      while (!fs::exists(path.parent_path(), ignored)) path = path.parent_path();
      paths.insert(std::move(path));
    }
  }

 private:
  struct Tracked {
    bool is_submodule = false;
    // By a sparse checkout.
    bool is_skipped = false;
  };

  // By path.
  const std::map<std::string, Tracked>& Index() {
    if (index_) return *index_;
    std::map<std::string, Tracked> index;
    // Each is "TAG MODE ID STAGE\tPATH".
    for (const std::string& line :
         ListedBy(GitCommand(top_, {"ls-files", "-z", "-t", "--stage"}))) {
      Tracked& entry = index[line.substr(line.find('\t') + 1)];
      entry.is_submodule |= line.compare(2, 6, "160000") == 0;
      entry.is_skipped |= line.starts_with('S');
    }
    return index_.emplace(std::move(index));
  }

  std::string Inside(const fs::path& path) const { return path.lexically_relative(top_); }

  std::string EmptyRepository() {
    const fs::path& folder = scratch_.emplace("census-git").path();
    GitCommand(folder, {"init", "--quiet", "--bare", "--template="}).Finish();
    return "--git-dir=" + folder.string();
  }

  void LookForChanges() {
    // A downloaded checkout may name any program as a filter.
    const std::vector<std::string> filters = absl::StrSplit(
        GitCommand(top_, {"config", "-z", "--name-only", "--get-regexp", "^filter\\."})
            .TryFinish()
            .value_or(""),
        '\0', absl::SkipEmpty());
    changed_.emplace();
    for (const std::string& line :
         ListedBy(GitCommand(top_,
                             {"status", "--porcelain", "-z", "--untracked-files=no", "--no-renames",
                              "--ignore-submodules=all"},
                             filters))) {
      changed_->insert(line.substr(std::string_view("XY ").size()));
    }
    is_off_commit_ =
        outer_ != nullptr && outer_->is_checkout_ &&
        GitCommand(outer_->top_, {"rev-parse", "HEAD:" + outer_->Inside(top_)}).TryFinish() !=
            GitCommand(top_, {"rev-parse", "HEAD"}).TryFinish();
  }

  const fs::path top_;
  const bool is_checkout_;
  Scope* const outer_;
  std::optional<TemporaryFolder> scratch_;
  std::optional<GitCommand> rules_;
  std::optional<std::map<std::string, Tracked>> index_;
  std::optional<Paths> changed_;
  // The checkout around it has another commit for it, or none.
  bool is_off_commit_ = false;
};

std::optional<fs::path> CheckoutOf(const fs::path& folder) {
  for (fs::path top = folder;; top = top.parent_path()) {
    if (IsTopOfCheckout(top)) {
      const bool is_part =
          top == folder || !WorkTree::Scope(top, /*is_checkout=*/true, nullptr).Ignores(folder);
      return is_part ? std::optional(top) : std::nullopt;
    }
    if (!top.has_relative_path()) return std::nullopt;
  }
}

WorkTree::WorkTree(const fs::path& root, bool is_copy) : root_(root), is_copy_(is_copy) {
  if (const std::optional<fs::path> top = CheckoutOf(root))
    scopes_[root] = std::make_shared<Scope>(*top, /*is_checkout=*/true, nullptr);
}

WorkTree::~WorkTree() = default;

WorkTree::Scope* WorkTree::ScopeOf(const fs::path& folder) {
  if (!IsWithin(folder, root_)) return nullptr;
  if (const auto known = scopes_.find(folder); known != scopes_.end()) return known->second.get();
  Scope* const outer = ScopeOf(folder.parent_path() == folder ? fs::path() : folder.parent_path());
  std::shared_ptr<Scope> own = outer == nullptr ? nullptr : scopes_.at(folder.parent_path());
  const bool is_checkout = IsTopOfCheckout(folder);
  if (std::error_code ignored; is_checkout || (!own && fs::exists(folder / ".gitignore", ignored)))
    own = std::make_shared<Scope>(folder, is_checkout, outer);
  return (scopes_[folder] = std::move(own)).get();
}

bool WorkTree::Ignores(const fs::path& path) {
  // Git answers for no path that passes through a link.
  const fs::path folder = fs::weakly_canonical(path.parent_path());
  Scope* const scope = ScopeOf(folder);
  return scope != nullptr && scope->Ignores(folder / path.filename());
}

bool WorkTree::Tracks(const fs::path& path) {
  const fs::path folder = fs::weakly_canonical(path.parent_path());
  Scope* const scope = ScopeOf(folder);
  return is_copy_ || (scope != nullptr && scope->Tracks(folder / path.filename()));
}

bool WorkTree::IsUntracked(const fs::path& file) {
  const fs::path folder = fs::weakly_canonical(file.parent_path());
  Scope* const scope = ScopeOf(folder);
  return scope != nullptr && scope->IsUntracked(folder / file.filename());
}

bool WorkTree::IsUncommitted(const fs::path& file) {
  const fs::path real = fs::weakly_canonical(file);
  Scope* const scope = ScopeOf(real.parent_path());
  return scope != nullptr && scope->IsUncommitted(real);
}

std::set<fs::path> WorkTree::NotCheckedOut() {
  std::set<const Scope*> asked = {nullptr};
  std::set<fs::path> paths;
  for (const auto& [_, scope] : scopes_) {
    if (asked.insert(scope.get()).second) scope->AddNotCheckedOut(paths);
  }
  std::erase_if(paths, [&](const fs::path& path) { return !IsWithin(path, root_); });
  return paths;
}

}  // namespace census::client
