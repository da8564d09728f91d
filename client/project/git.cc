#include "client/project/git.h"

#include <algorithm>
#include <fstream>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "client/project/git_command.h"
#include "client/project/work_tree.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

using Strings = std::vector<std::string>;

constexpr std::string_view kLinkMode = "120000";

Strings PartsOf(const std::optional<std::string>& text, char end) {
  return absl::StrSplit(text.value_or(""), end, absl::SkipEmpty());
}

std::string ReadBlob(GitCommand& objects, const std::string& id, const fs::path& path) {
  try {
    objects.Write(id + "\n");
    // ID blob SIZE, or ID missing.
    if (const Strings header = PartsOf(objects.ReadUntil('\n'), ' '); header.size() == 3) {
      std::string content = objects.Read(std::stoull(header[2]));
      objects.Read(1);
      return content;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it ends when it may not fetch one.
  }
  throw BadInput(absl::StrCat("git lacks an earlier ", path.string(),
                              ", as in a partial clone. Try: git fetch --refetch --no-filter"));
}

}  // namespace

Git::Git(const fs::path& folder) : top_(CheckoutOf(folder)) {}

std::optional<std::string> Git::Ask(Strings words) const {
  if (!top_) return std::nullopt;
  std::optional<std::string> text = GitCommand(*top_, std::move(words)).TryFinish();
  if (text && text->ends_with('\n')) text->pop_back();
  return text;
}

std::string Git::Ref() const {
  if (const auto branch = Ask({"symbolic-ref", "--quiet", "HEAD"}))
    return std::string(absl::StripPrefix(*branch, "refs/heads/"));
  const Strings here =
      PartsOf(Ask({"for-each-ref", "--points-at=HEAD",
                   "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end)",
                   "--sort=-symref", "refs/remotes", "refs/tags"}),
              '\n');
  if (here.empty()) return Commit();
  std::string_view name = here.front();
  for (const char* prefix : {"refs/tags/", "refs/remotes/origin/", "refs/remotes/"}) {
    if (absl::ConsumePrefix(&name, prefix)) break;
  }
  return std::string(name);
}

std::string Git::Origin() const {
  return Ask({"config", "--get", "remote.origin.url"}).value_or("");
}

std::string Git::Resolve(const std::string& revision) const {
  return Ask({"rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}"})
      .value_or("");
}

bool Git::IsShallow() const { return Ask({"rev-parse", "--is-shallow-repository"}) == "true"; }

std::string Git::MergeBase(const std::string& commit) const {
  return Ask({"merge-base", "HEAD", commit}).value_or("");
}

Strings Git::MessagesSince(const std::string& commit) const {
  return PartsOf(Ask({"log", "-z", "--no-show-signature", "--format=%B", commit + "..HEAD", "--"}),
                 '\0');
}

Strings Git::CommitsChanging(const fs::path& file, size_t limit) const {
  return PartsOf(Ask({"rev-list", absl::StrCat("--max-count=", limit), "HEAD", "--",
                      ":(literal)" + Inside(file)}),
                 '\n');
}

std::optional<std::string> Git::ContentAt(const std::string& commit, const fs::path& file) const {
  if (!top_) return std::nullopt;
  return GitCommand(*top_, {"cat-file", "blob", commit + ":" + Inside(file)}).TryFinish();
}

// In the index, a conflict's ancestor is stage 1.
std::optional<std::string> Git::ContentAtMergeBase(const fs::path& file) const {
  return ContentAt(":1", file);
}

std::string Git::Inside(const fs::path& path) const {
  const fs::path real = fs::weakly_canonical(path);
  return real == top_ ? "" : real.lexically_relative(top_.value_or(real)).string();
}

void Git::Export(const std::string& commit, const fs::path& folder, const fs::path& target,
                 const std::function<bool(const fs::path&)>& wanted) const {
  const std::string tree = commit + ":" + Inside(folder);
  if (!top_ || Ask({"cat-file", "-t", tree}) != "tree") return;
  const fs::path real_target = fs::weakly_canonical(target);
  // With their commits.
  std::map<fs::path, std::string> submodules;
  std::map<fs::path, fs::path> links;
  GitCommand objects(*top_, {"cat-file", "--batch"});
  for (const std::string& entry :
       PartsOf(GitCommand(*top_, {"ls-tree", "-r", "-z", tree}).Finish(), '\0')) {
    // MODE TYPE ID, a tab, and the path.
    const Strings fields = PartsOf(entry.substr(0, entry.find('\t')), ' ');
    const fs::path path = entry.substr(entry.find('\t') + 1);
    if (path.is_absolute() || std::ranges::find(path, "..") != path.end()) continue;
    const bool is_file = fields.at(1) == "blob" && fields[0] != kLinkMode;
    if (is_file && !wanted(path)) continue;
    // An earlier export may have left a link there.
    if (std::error_code ignored; fs::is_symlink(target / path, ignored) ||
                                 fs::weakly_canonical(target / path, ignored) != real_target / path)
      continue;
    // Also so that no submodule's link is where another is then written.
    fs::create_directories(target / (fields[1] == "commit" ? path : path.parent_path()));
    if (fields[1] == "commit") {
      submodules[path] = fields.at(2);
    } else if (!is_file) {
      links[path] = ReadBlob(objects, fields.at(2), path);
    } else if (!(std::ofstream(target / path, std::ios::binary)
                 << ReadBlob(objects, fields.at(2), path) << std::flush)) {
      throw BadInput("cannot write " + (target / path).string());
    }
  }
  for (const auto& submodule : submodules) {
    const fs::path& path = submodule.first;
    if (!fs::exists(folder / path / ".git")) continue;
    Git(folder / path)
        .Export(submodule.second, folder / path, target / path,
                [&](const fs::path& inner) { return wanted(path / inner); });
  }
  // Last, so that nothing is written through one.
  for (const auto& [path, to] : links) {
    std::error_code ignored;
    fs::create_symlink(to, target / path, ignored);
  }
}

}  // namespace census::client
