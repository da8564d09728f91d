#include "client/project/source_files.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "client/errors.h"
#include "proto/support/source_path.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

bool HoldsNoOwnCode(const fs::path& folder) {
  static const std::set<fs::path> kNames = {".git",         ".ipynb_checkpoints", "__pycache__",
                                            "node_modules", "site-packages",      "dist-packages"};
  return kNames.contains(folder.filename());
}

// A conda environment, or where pip puts scripts, data and clones in a virtual one. People also
// make an environment in the folder that has their code, so what git tracks there is still theirs.
bool IsFilledByAnInstaller(const fs::path& folder, const fs::path& root) {
  static const std::set<fs::path> kNames = {"bin", "Scripts", "share"};
  std::error_code ignored;
  if (fs::exists(folder / "conda-meta", ignored)) return true;
  const auto is_environment = [&](const fs::path& above) {
    return !IsWithin(root, above) && fs::exists(above / "pyvenv.cfg", ignored);
  };
  const fs::path parent = folder.parent_path();
  if (kNames.contains(folder.filename()) && is_environment(parent)) return true;
  return parent.filename() == "src" && is_environment(parent.parent_path()) &&
         fs::exists(folder / ".git", ignored);
}

bool StaysWithin(const fs::path& path, const fs::path& root) {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  return !error && IsWithin(target, root);
}

// How the walk came to a folder.
struct Route {
  bool through_link = false;
  bool through_environment = false;
};

void Walk(const fs::path& folder, Route route, const fs::path& root, WorkTree& git, Walked& found) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    std::error_code ignored;
    const fs::path& path = entry.path();
    const bool is_link = entry.is_symlink(ignored);
    const bool is_folder = entry.is_directory(ignored);
    if (is_folder && HoldsNoOwnCode(path)) continue;
    if (!is_folder && !(IsSource(path) && entry.is_regular_file(ignored))) continue;
    const bool is_installed =
        route.through_environment || (is_folder && IsFilledByAnInstaller(path, root));
    if (is_installed && !git.Tracks(path)) continue;
    if ((is_link && !StaysWithin(path, root)) || git.Ignores(path)) continue;
    if (!IsPlainText(path.lexically_relative(root).string())) {
      Warn(path.string() + " is left out: its name has control characters or isn't UTF-8");
    } else if (!is_folder) {
      found.files.push_back({.path = path, .import_only = route.through_link});
    } else if (!is_link || (!route.through_link && !IsWithin(folder, fs::canonical(path)))) {
      // What a link leads to is searched under its real name. Imports may still use the link's.
      Walk(path,
           {.through_link = route.through_link || is_link, .through_environment = is_installed},
           root, git, found);
    }
  }
  if (!error) return;
  if (folder == root) throw BadInput(absl::StrCat(root.string(), ": ", error.message()));
  Warn(folder.string() + " is left out: " + error.message());
  found.unseen.insert(folder);
}

std::set<std::string> WordsInImports(const fs::path& file) {
  std::set<std::string> words;
  std::ifstream stream(file);
  bool continued = false;
  bool in_parentheses = false;
  for (std::string line; std::getline(stream, line);) {
    if (!continued && !in_parentheses && !absl::StrContains(line, "import")) continue;
    for (const std::string_view word :
         absl::StrSplit(line, absl::ByAnyChar(" \t\r.,;:()\"'\\*"), absl::SkipEmpty())) {
      words.emplace(word);
    }
    continued = absl::StripTrailingAsciiWhitespace(line).ends_with('\\');
    in_parentheses =
        (in_parentheses || absl::StrContains(line, '(')) && !absl::StrContains(line, ')');
  }
  return words;
}

// Finds modules by the words of their names. It lists each folder once, since a library's thousands
// of files all ask about the same few.
class ModuleFinder {
 public:
  // Adds those under `folder` whose dotted names consist of `words`, unless it has before.
  void Add(const fs::path& folder, const std::set<std::string>& words, int depth,
           std::set<fs::path>& modules) {
    Listing& listing = ListingOf(folder);
    const auto take = [&](const std::string& name) {
      if (listing.untaken.erase(name) > 0) modules.insert(folder / (name + ".py"));
    };
    take("__init__");
    for (const std::string& word : words) {
      take(word);
      if (depth > 0 && listing.folders.contains(word))
        Add(folder / word, words, depth - 1, modules);
    }
  }

 private:
  struct Listing {
    // Of modules, without ".py".
    std::set<std::string> untaken;
    std::set<std::string> folders;
  };

  Listing& ListingOf(const fs::path& folder) {
    const auto [known, is_new] = listings_.try_emplace(folder.native());
    Listing& listing = known->second;
    if (!is_new) return listing;
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      std::error_code ignored;
      const fs::path& path = entry.path();
      if (entry.is_directory(ignored) && !HoldsNoOwnCode(path))
        listing.folders.insert(path.filename());
      if (path.extension() == ".py" && entry.is_regular_file(ignored))
        listing.untaken.insert(path.stem());
    }
    if (error == std::errc::permission_denied)
      Warn(folder.string() + " is not searched for imports: " + error.message());
    return listing;
  }

  std::map<std::string, Listing> listings_;
};

}  // namespace

bool IsSource(const fs::path& path) {
  // "._name" is the metadata that macOS leaves beside a file.
  return IsSourcePath(path.native()) && !path.filename().string().starts_with("._");
}

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

Walked WalkSources(const fs::path& root, WorkTree& git) {
  Walked found;
  Walk(root, {}, root, git, found);
  found.unseen.merge(git.NotCheckedOut());
  std::ranges::sort(found.files, {}, &SourceFile::path);
  return found;
}

std::vector<SourceFile> ImportedSources(const std::set<fs::path>& files, const fs::path& root,
                                        WorkTree& git) {
  constexpr int kMaxPackageDepth = 8;
  std::vector<SourceFile> found;
  for (const fs::path& file : files) {
    if (IsSource(file)) found.push_back({.path = file});
  }
  const auto given = std::ssize(found);
  ModuleFinder finder;
  for (size_t next = 0; next < found.size(); ++next) {
    const std::set<std::string> words = WordsInImports(found[next].path);
    std::set<fs::path> modules;
    for (fs::path folder = found[next].path; folder != root;) {
      folder = folder.parent_path();
      finder.Add(folder, words, kMaxPackageDepth, modules);
    }
    finder.Add(root / "src", words, kMaxPackageDepth, modules);
    for (const fs::path& module : modules) {
      if (!files.contains(module) && StaysWithin(module, root) && !git.Ignores(module))
        found.push_back({.path = module, .import_only = true});
    }
  }
  found.erase(found.begin(), found.begin() + given);
  return found;
}

}  // namespace census::client
