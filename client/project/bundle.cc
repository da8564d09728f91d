#include "client/project/bundle.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>

#include "client/errors.h"
#include "client/project/config.h"
#include "client/project/git.h"
#include "client/project/licence.h"
#include "client/project/settings_files.h"
#include "client/project/source_files.h"
#include "client/report/progress.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// What was asked for under one root.
struct Tree {
  fs::path root;
  bool whole = false;
  std::set<fs::path> files;
};

// Its checkout, or else the top of its package, or else its folder.
fs::path RootOf(const fs::path& file) {
  fs::path root = file.parent_path();
  if (const Git git(root); git.top()) return *git.top();
  while (root.has_relative_path() && fs::exists(root / "__init__.py") &&
         fs::exists(root.parent_path() / "__init__.py")) {
    root = root.parent_path();
  }
  return root;
}

std::vector<Tree> TreesOf(const std::vector<fs::path>& paths) {
  std::vector<Tree> trees;
  for (const fs::path& given : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(given, error);
    if (error) throw BadInput(absl::StrCat(given.string(), ": ", error.message()));
    const bool whole = fs::is_directory(status);
    if (!whole && !fs::is_regular_file(status)) {
      throw BadInput(given.string() + ": this is neither a file nor a folder");
    }
    const fs::path path = whole
                              ? fs::canonical(given)
                              : fs::canonical(fs::absolute(given).parent_path()) / given.filename();
    const fs::path root = whole ? path : RootOf(path);
    auto tree = std::ranges::find(trees, root, &Tree::root);
    if (tree == trees.end()) tree = trees.insert(tree, {.root = root});
    tree->whole |= whole;
    if (!whole) tree->files.insert(path);
  }
  return trees;
}

Config ConfigFor(const Tree& tree, const Selection& selection) {
  if (!selection.config.empty()) return ReadConfig(selection.config);
  for (const fs::path& folder : {tree.root, fs::current_path()}) {
    if (!fs::exists(folder / kConfigName)) continue;
    Config config = ReadConfig(fs::proximate(folder / kConfigName));
    if (folder == tree.root || IsWithin(tree.root, config.root)) return config;
  }
  return {.root = tree.root};
}

bool IsWanted(const v1::Declaration& declaration, const Selection& selection) {
  const auto is_its_name = [&](const std::string& name) {
    return name == declaration.symbol() || name == declaration.census();
  };
  const auto matches = [&](const v1::Alias& alias) {
    return fnmatch(alias.pattern().c_str(), declaration.symbol().c_str(), 0) == 0;
  };
  return selection.names.empty() || selection.all ||
         std::ranges::any_of(selection.names, is_its_name) ||
         std::ranges::any_of(selection.aliases, matches);
}

// Those that the selection covers, with paths from the tree's root. Their files join the tree.
std::vector<v1::Declaration> Declare(const Config& config, const Selection& selection, Tree& tree) {
  std::vector<v1::Declaration> declarations;
  bool any_wanted = false;
  for (const Config::Entry& entry : config.implementations) {
    v1::Declaration declaration = entry.declaration;
    if (!IsWanted(declaration, selection)) continue;
    any_wanted = true;
    if (!declaration.path().empty()) {
      const fs::path file = (config.root / declaration.path()).lexically_normal();
      if (selection.tolerant && !fs::exists(file)) continue;
      if (!IsWithin(file, config.root) || !fs::is_regular_file(file)) {
        throw BadInput(absl::StrCat(entry.place, ": there is no file '", declaration.path(),
                                    "' under ", config.root.string()));
      }
      if (!(tree.whole ? IsWithin(file, tree.root) : tree.files.contains(file))) continue;
      tree.files.insert(file);
      declaration.set_path(file.lexically_relative(tree.root).string());
    }
    declarations.push_back(std::move(declaration));
  }
  if (!any_wanted && !selection.tolerant && !config.implementations.empty()) {
    const Config::Entry& first = config.implementations.front();
    Warn(absl::StrCat(first.place, ": no entry is for '", selection.names.front(),
                      "', so none is used. This one is for '", first.declaration.symbol(), "'"));
  }
  return declarations;
}

void SetCoverage(const Tree& tree, const std::set<fs::path>& unseen, v1::Repository& repository) {
  // The root itself may be a submodule that isn't checked out.
  if (!tree.whole || unseen.contains(tree.root)) {
    repository.set_coverage(v1::COVERAGE_FILES);
    return;
  }
  repository.set_coverage(v1::COVERAGE_FOLDER);
  for (const fs::path& path : unseen) {
    const std::string inside = path.lexically_relative(tree.root).string();
    if (IsPlainText(inside)) repository.add_unseen_paths(inside);
  }
}

// Returns where it could not look.
std::set<fs::path> AddFiles(const Tree& tree, v1::Repository& repository, Bundle& bundle) {
  const Progress progress("reading files");
  WorkTree git(tree.root, /*is_copy=*/!bundle.copy_of.empty());
  const Walked walked = tree.whole ? WalkSources(tree.root, git)
                                   : Walked{.files = ImportedSources(tree.files, tree.root, git)};
  // By path, whether each is for imports only.
  std::map<fs::path, bool> files;
  for (const fs::path& file : tree.files) files[file] = false;
  for (const SourceFile& file : walked.files) files.emplace(file.path, file.import_only);
  SettingsFiles settings(tree.root, git);
  const auto add = [&](const fs::path& path, bool import_only) {
    v1::File& file = *repository.add_files();
    file.set_path(path.lexically_relative(tree.root).string());
    file.set_import_only(import_only);
    file.set_uncommitted(!repository.commit().empty() && git.IsUncommitted(path));
    Upload upload;
    try {
      upload = Upload::Of(path);
    } catch (const Error& error) {
      if (tree.files.contains(path)) throw;
      Warn(absl::StrCat(error.what(), ". It is left out"));
      // It stays in the list, or its earlier sources would be taken for gone.
      upload = Upload::InPlaceOf(path);
      file.set_import_only(true);
    }
    if (IsSource(path)) settings.AddNamedBy(path, upload.Code());
    file.set_sha256(upload.sha256);
    bundle.files.emplace(file.sha256(), std::move(upload));
  };
  for (const auto& [path, import_only] : files) add(path, import_only);
  for (const fs::path& path : settings.taken()) {
    if (!files.contains(path)) add(path, /*import_only=*/true);
  }
  for (const auto& [path, reason] : settings.withheld()) {
    if (bundle.copy_of.empty())
      Warn(absl::StrCat(path.string(), " is named in the code, but is not sent: ", reason));
  }
  return walked.unseen;
}

std::string NameOf(const fs::path& root) {
  return Printable(root.has_filename() ? root.filename().string() : "root");
}

void Add(Tree tree, const Selection& selection, Bundle& bundle) {
  const Git git(tree.root);
  const Config config = ConfigFor(tree, selection);
  v1::Repository repository;
  repository.set_name(NameOf(tree.root));
  repository.set_ref(git.Ref());
  repository.set_commit(git.Commit());
  repository.set_licence(DetectLicence(tree.root));
  if (repository.licence().empty() && git.top()) repository.set_licence(DetectLicence(*git.top()));
  repository.MergeFrom(config.repository);
  if (selection.overrides.has_paper()) repository.clear_paper();
  repository.MergeFrom(selection.overrides);
  for (v1::Declaration& declaration : Declare(config, selection, tree)) {
    *repository.add_declarations() = std::move(declaration);
  }

  const std::set<fs::path> unseen = AddFiles(tree, repository, bundle);
  SetCoverage(tree, unseen, repository);
  if (repository.files().empty()) {
    Warn(tree.root.string() + " holds no Python file or notebook. Give an archive by its own path");
    if (!selection.keeps_empty) return;
  }
  const bool is_named = !config.repository.name().empty() || !selection.overrides.name().empty();
  // What a given name stands for. Without one, each folder is a repository of its own.
  const fs::path whole =
      config.repository.name().empty() ? git.top().value_or(config.root) : config.root;
  if (is_named && whole != tree.root && IsWithin(tree.root, whole))
    repository.set_folder(Printable(tree.root.lexically_relative(whole).string()));
  bundle.given.push_back(
      {.name = is_named,
       .ref = !config.repository.ref().empty() || !selection.overrides.ref().empty()});
  bundle.repositories.push_back(std::move(repository));
  bundle.roots.push_back(tree.root);
  std::ranges::copy(config.accepted, std::back_inserter(bundle.accepted));
}

// Two folders of one name, such as a/code and b/code, need two names in one submission.
void TellNamesApart(Bundle& bundle) {
  std::vector<fs::path> above = bundle.roots;
  for (bool clash = true; std::exchange(clash, false);) {
    std::map<std::string, int> counts;
    for (const v1::Repository& repository : bundle.repositories) ++counts[repository.name()];
    for (size_t i = 0; i < above.size(); ++i) {
      v1::Repository& repository = bundle.repositories[i];
      above[i] = above[i].parent_path();
      if (counts[repository.name()] == 1 || !above[i].has_filename()) continue;
      repository.set_name(Printable(above[i].filename().string()) + "/" + repository.name());
      clash = true;
    }
  }
}

// If all that was given are archives, enters each under its file's name, and returns true.
bool DeclareArchives(Bundle& bundle) {
  for (v1::Repository& repository : bundle.repositories) {
    if (repository.files().empty()) return false;
    for (const v1::File& file : repository.files()) {
      if (file.import_only()) continue;
      if (IsSource(file.path())) return false;
      v1::Declaration& declaration = *repository.add_declarations();
      declaration.set_path(file.path());
      declaration.set_symbol(fs::path(file.path()).stem().string());
    }
  }
  return true;
}

}  // namespace

void AddAliases(const std::vector<std::string>& given, Selection& selection) {
  const std::string only_name = selection.names.size() == 1 ? selection.names.front() : "";
  for (const std::string& text : given) {
    const size_t sign = text.rfind('=');
    v1::Alias& alias = selection.aliases.emplace_back();
    alias.set_census(sign == std::string::npos ? only_name : text.substr(0, sign));
    alias.set_pattern(sign == std::string::npos ? text : text.substr(sign + 1));
    if (alias.census().empty()) {
      throw BadInput(absl::StrCat("say which census the alias '", text,
                                  "' is for: give one --name, or --alias NAME=", alias.pattern()));
    }
    if (!selection.all && std::ranges::count(selection.names, alias.census()) == 0)
      selection.names.push_back(alias.census());
  }
}

Bundle Collect(const Selection& selection) {
  std::vector<fs::path> paths = selection.paths;
  if (paths.empty()) {
    const fs::path config = selection.config.empty() ? kConfigName : selection.config;
    if (selection.config.empty() && !fs::exists(config)) {
      throw BadInput("give a file or a repository's root, or run this beside a census.toml");
    }
    paths.push_back(ReadConfig(config).root);
  }
  Bundle bundle;
  for (Tree& tree : TreesOf(paths)) Add(std::move(tree), selection, bundle);
  if (bundle.repositories.empty()) throw BadInput("there is nothing to submit");
  const bool declares = std::ranges::any_of(bundle.repositories, [](const auto& repository) {
    return !repository.declarations().empty();
  });
  if (selection.names.empty() && !selection.all && !declares && !DeclareArchives(bundle)) {
    throw BadInput("say what to look for: --name NAME, --all, or entries in census.toml");
  }
  TellNamesApart(bundle);
  return bundle;
}

Bundle CollectProject(const Config& config, const fs::path& folder, const std::string& copy_of) {
  Tree tree{.root = folder, .whole = true};
  for (const Config::Entry& entry : config.implementations) {
    const fs::path file = (folder / entry.declaration.path()).lexically_normal();
    if (IsWithin(file, folder) && fs::is_regular_file(file)) tree.files.insert(file);
  }
  Bundle bundle{.roots = {config.root}, .copy_of = copy_of};
  v1::Repository& repository = bundle.repositories.emplace_back();
  // Imports may go by it.
  repository.set_name(config.repository.name().empty() ? NameOf(config.root)
                                                       : config.repository.name());
  AddFiles(tree, repository, bundle);
  return bundle;
}

}  // namespace census::client
