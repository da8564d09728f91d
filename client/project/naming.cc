#include "client/project/naming.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "client/errors.h"
#include "client/project/git.h"
#include "proto/support/sha256.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

// By name.
using EntriesByName = std::map<std::string, v1::RepositoryEntry>;

std::string IdentityOfPlace(const fs::path& folder) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return HashOf({"place", host.data(), folder.native()});
}

struct Folder {
  explicit Folder(const fs::path& path) : root(path), git(path), place(IdentityOfPlace(path)) {
    const std::string url = git.Origin();
    const fs::path top = git.top().value_or(root);
    const std::string inside = root == top ? "" : root.lexically_relative(top).string();
    if (url.empty()) {
      identity = place;
    } else if (const std::string remote = CanonicalRemote(url); !remote.empty()) {
      identity = HashOf({"origin", remote, inside});
    } else {
      fs::path origin = fs::weakly_canonical(top / absl::StripPrefix(url, "file://"));
      if (!origin.has_filename()) origin = origin.parent_path();
      if (origin.filename() == ".git") origin = origin.parent_path();
      identity = IdentityOfPlace(inside.empty() ? origin : origin / inside);
    }
    for (fs::path above = root, name; above.has_relative_path(); above = above.parent_path()) {
      name = name.empty() ? above.filename() : above.filename() / name;
      names.push_back(Printable(name.native()));
    }
  }

  // Whether the sources of an entry that doesn't have its identity look like its own.
  bool Recognises(const v1::RepositoryEntry& entry) const {
    return std::ranges::any_of(entry.refs(), [&](const v1::RepositoryEntry::Ref& ref) {
      if (!ref.commit().empty()) {
        const bool has_commit =
            !git.Resolve(std::string(absl::StripSuffix(ref.commit(), kDirtySuffix))).empty();
        // All the folders of a checkout have its commits.
        if (has_commit && git.top() == root) return true;
        // A squash or a rebase may have dropped that commit, but only here.
        if (!has_commit && !git.IsShallow() && entry.identity() != place) return false;
      }
      const auto shared = std::ranges::count_if(ref.paths(), [&](const std::string& path) {
        std::error_code ignored;
        return fs::exists(root / path, ignored);
      });
      return shared > 0 && (2 * shared >= ref.paths_size() || entry.identity() == place);
    });
  }

  // Its own entry: by its identity, by its place before it had an origin, or one from before there
  // were identities. Null if there is none.
  const v1::RepositoryEntry* FindIn(const EntriesByName& entries) const {
    for (const auto& [_, entry] : entries) {
      if (entry.identity() == identity) return &entry;
    }
    for (const auto& [name, entry] : entries) {
      const bool may_be_own = entry.identity() == place ||
                              (entry.identity().empty() && std::ranges::count(names, name) > 0);
      if (may_be_own && Recognises(entry)) return &entry;
    }
    return nullptr;
  }

  // Best first. Only the folder above it is given away, since names may be public.
  std::vector<std::string> NewNames(const std::string& wish) const {
    const std::string marked = absl::StrCat(identity.substr(0, 8), "/", root.filename().native());
    return {wish, names.size() > 1 ? names[1] : wish, Printable(marked)};
  }

  void AddTo(v1::ListRepositoriesRequest& query) const {
    query.add_identities(identity);
    query.add_identities(place);
    query.mutable_names()->Add(names.begin(), names.end());
  }

  fs::path root;
  Git git;
  std::string place;
  std::string identity;
  // Its own name, and that with more and more of the folders above.
  std::vector<std::string> names;
};

EntriesByName Ask(Connection& server, const v1::ListRepositoriesRequest& query) {
  EntriesByName entries;
  const auto list = server.CallForAll<v1::ListRepositoriesResponse>(query);
  for (const v1::RepositoryEntry& entry : list.repositories()) entries[entry.name()] = entry;
  return entries;
}

void Name(const Folder& folder, const Bundle::Given& given, const EntriesByName& entries,
          v1::Repository& repository) {
  repository.set_identity(folder.identity);
  if (given.name) {
    if (std::ranges::count(folder.names, repository.name()) > 0) {
      repository.set_takes_name(true);
    } else {
      // The name stays with the folder that has it, and this one has its own when none is given.
      const auto known = entries.find(repository.name());
      repository.set_identity(known == entries.end() ? HashOf({"name", repository.name()})
                                                     : known->second.identity());
    }
  } else if (const v1::RepositoryEntry* own = folder.FindIn(entries)) {
    repository.set_name(own->name());
    repository.set_takes_name(own->identity() == folder.place);
  } else {
    const std::vector<std::string> names = folder.NewNames(repository.name());
    const auto free =
        std::ranges::find_if(names, [&](auto& name) { return !entries.contains(name); });
    repository.set_name(free == names.end() ? names.back() : *free);
    if (repository.name() != names.front()) {
      Warn(absl::StrCat("another of your repositories is named ", names.front(),
                        ", so this one is ", repository.name(),
                        ". If it is that one, give --repository ", names.front()));
    }
  }
  // It has become a checkout, or its HEAD was detached.
  const auto stored = entries.find(repository.name());
  if (!given.ref && !repository.ref().empty() && stored != entries.end() &&
      std::ranges::count(stored->second.refs(), "", &v1::RepositoryEntry::Ref::name) > 0) {
    repository.add_former_refs("");
  }
}

}  // namespace

std::string CanonicalRemote(std::string_view url) {
  static const RE2 kUrl(R"([\w+.-]+://(?:[^/]*@)?([^/:]+)(?::\d*)?/+(.*?)(?:\.git)?/*)");
  static const RE2 kAsForScp(R"((?:[^/]*@)?([^/:]+):/*(.*?)(?:\.git)?/*)");
  std::string host;
  std::string path;
  if (url.starts_with("file://") ||
      !(RE2::FullMatch(url, kUrl, &host, &path) || RE2::FullMatch(url, kAsForScp, &host, &path))) {
    return "";
  }
  return absl::AsciiStrToLower(absl::StrCat(host, "/", path));
}

void NameRepositories(Connection& server, Bundle& bundle) {
  const std::vector<Folder> folders(bundle.roots.begin(), bundle.roots.end());
  v1::ListRepositoriesRequest query;
  for (size_t i = 0; i < folders.size(); ++i) {
    folders[i].AddTo(query);
    for (const std::string& name : folders[i].NewNames(bundle.repositories[i].name()))
      query.add_names(name);
  }
  EntriesByName entries = Ask(server, query);
  // By name and ref.
  std::map<std::pair<std::string, std::string>, fs::path> seen;
  for (size_t i = 0; i < folders.size(); ++i) {
    v1::Repository& repository = bundle.repositories[i];
    Name(folders[i], bundle.given[i], entries, repository);
    v1::RepositoryEntry& entry = entries[repository.name()];
    entry.set_name(repository.name());
    entry.set_identity(repository.identity());
    const auto [first, is_new] =
        seen.try_emplace({repository.name(), repository.ref()}, folders[i].root);
    if (is_new) continue;
    throw BadInput(
        absl::StrCat(first->second.string(), " and ", folders[i].root.string(),
                     " are one repository at one ref, so they would replace each other. "
                     "Submit them apart, each with a --ref or a --repository of its own"));
  }
}

}  // namespace census::client
