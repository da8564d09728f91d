#include "client/project/source_tree.h"

#include <algorithm>

#include "client/errors.h"
#include "client/project/settings_files.h"
#include "client/project/source_files.h"
#include "client/report/progress.h"

namespace census::client {

namespace fs = std::filesystem;

namespace {

// The names, without folders, of the settings files that the code may mean, also through links.
std::set<fs::path> SettingsNamedUnder(const fs::path& folder) {
  std::set<fs::path> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink()) {
      if (const fs::path to = fs::read_symlink(entry); MayHoldSettings(to))
        names.insert(to.filename());
    } else if (IsSource(entry)) {
      try {
        const Naming naming = NamingIn(Upload::Of(entry).Code());
        for (const fs::path& tail : naming.tails) names.insert(tail.filename());
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): collecting it will say so.
      }
    }
  }
  return names;
}

}  // namespace

SourceTree::SourceTree(const Config& config) { Collect(config, config.root, ""); }

SourceTree::SourceTree(const Config& config, const Git& git, const std::string& commit) {
  const Progress progress("reading the earlier commit");
  copy_ = std::make_shared<TemporaryFolder>("census-base");
  const fs::path& copy = copy_->path();
  git.Export(commit, config.root, copy, [&](const fs::path& path) {
    return IsSource(path) || std::ranges::any_of(config.implementations, [&](const auto& entry) {
             return path == entry.declaration.path();
           });
  });
  // Apart from the rest, since a commit may hold any amount of JSON that no code names.
  if (const std::set<fs::path> names = SettingsNamedUnder(copy); !names.empty()) {
    git.Export(commit, config.root, copy,
               [&](const fs::path& path) { return names.contains(path.filename()); });
  }
  Collect(config, copy, commit);
}

void SourceTree::Collect(const Config& config, const fs::path& folder, const std::string& copy_of) {
  bundle_ = CollectProject(config, folder, copy_of);
  for (const v1::File& file : bundle_.repositories.front().files())
    hashes_[file.path()] = file.sha256();
}

std::string SourceTree::Read(const std::string& path) const {
  const auto found = hashes_.find(path);
  return found == hashes_.end() ? "" : bundle_.files.at(found->second).Read();
}

v1::FindImplementationsResponse SourceTree::Find(Session& session, const Search& search) const {
  v1::FindImplementationsRequest request;
  request.set_all(search.all);
  request.mutable_names()->Add(search.names.begin(), search.names.end());
  v1::Repository& repository = *request.mutable_repository() = bundle_.repositories.front();
  for (v1::File& file : *repository.mutable_files())
    file.set_import_only(file.import_only() || !search.paths.contains(file.path()));
  std::set<std::pair<std::string, std::string>> declared;
  for (const v1::Declaration& given : search.declarations) {
    const bool is_searched = given.path().empty() || (hashes_.contains(given.path()) &&
                                                      search.paths.contains(given.path()));
    if (!is_searched || !declared.emplace(given.path(), given.symbol()).second) continue;
    v1::Declaration& declaration = *repository.add_declarations();
    declaration.set_path(given.path());
    declaration.set_symbol(given.symbol());
  }
  if (std::ranges::all_of(repository.files(), &v1::File::import_only) ||
      (!search.all && search.names.empty() && declared.empty())) {
    return {};
  }
  session.connection().Upload(bundle_);
  const Progress progress("looking for implementations");
  auto response = session.connection().Call<v1::FindImplementationsResponse>(request);
  if (bundle_.copy_of.empty()) WarnOf(response.omissions());
  return response;
}

Candidate SourceTree::CandidateFor(const v1::Declaration& declaration) const {
  return CandidateIn(bundle_, declaration);
}

}  // namespace census::client
