// A file is *affected* if it changed, or if its code uses a name that may carry a change. Any name
// of an affected file may. A file that only imports such a name, as a package's __init__.py does,
// passes on that name and no other, which is what keeps the result small.

#include "client/project/reach.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <absl/strings/str_split.h>

namespace census::client {
namespace {

namespace fs = std::filesystem;

// Empty for the root's __init__.py, which may go by any name.
std::string ModuleName(const fs::path& path) {
  return path.stem() == "__init__" ? path.parent_path().filename() : path.stem();
}

class Spread {
 public:
  Spread(const std::set<std::string>& changed, const std::map<std::string, Outline>& files)
      : files_(files) {
    for (const auto& [path, _] : files) modules_.insert(ModuleName(path));
    for (const std::string& path : changed) Affect(path);
  }

  std::set<std::string> Run() && {
    for (bool grew = true; std::exchange(grew, false);) {
      for (const auto& [path, outline] : files_) {
        if (!affected_.contains(path)) grew |= Visit(path, outline);
      }
    }
    return std::move(affected_);
  }

 private:
  // What the files of one module name pass on.
  struct Offer {
    bool is_affected = false;
    Words names;
  };

  Offer& OfferOf(const fs::path& path) {
    for (const fs::path& folder : path.parent_path()) holders_.insert(folder);
    holders_.insert(ModuleName(path));
    return offers_[ModuleName(path)];
  }

  void Affect(const std::string& path) {
    affected_.insert(path);
    OfferOf(path).is_affected = true;
    const auto file = files_.find(path);
    if (file == files_.end()) return;
    for (const Outline::Block& block : file->second.blocks) {
      // As in "from . import layers", which is still that module.
      if (!block.text.starts_with('.') || block.text.find(". ") == std::string::npos)
        defined_.insert(block.names.begin(), block.names.end());
    }
  }

  // Returns whether it learnt something.
  bool Visit(const std::string& path, const Outline& outline) {
    const size_t known = carried_[path].size();
    bool is_affected = false;
    for (const Outline::Import& import : outline.imports)
      is_affected |= Follow(path, import, carried_[path]);
    const Words& carried = carried_[path];
    const auto uses = [&](std::string_view name) { return outline.words.contains(name); };
    is_affected |=
        !carried.empty() && (std::ranges::any_of(carried, uses) || uses("globals") || uses("eval"));
    if (is_affected) Affect(path);
    if (!carried.empty()) OfferOf(path).names.insert(carried.begin(), carried.end());
    return is_affected || carried.size() > known;
  }

  // Adds the names that the import binds, if they may carry a change. Returns true if any may.
  bool Follow(const fs::path& importer, const Outline::Import& import, Words& carried) const {
    std::vector<std::string> parts = absl::StrSplit(import.module, '.', absl::SkipEmpty());
    const bool is_relative = import.module.starts_with('.');
    // Workers never take these from the repository.
    if (!is_relative && (parts.front() == "torch" || parts.front() == "numpy")) return false;
    const auto holds = [&](const std::string& name) { return holders_.contains(name); };
    if (import.name.empty()) {
      if (std::ranges::any_of(parts, holds) || IsRoot(import.module)) carried.insert(import.alias);
      return false;
    }
    if (holds(import.name)) carried.insert(import.alias);
    if (parts.empty()) {
      fs::path package = importer;
      for (size_t level = 0; level < import.module.size(); ++level) package = package.parent_path();
      parts.push_back(package.filename());
    }
    const bool is_open = Take(parts.back(), import, carried);
    return (IsRoot(import.module) && Take("", import, carried)) || is_open;
  }

  bool IsRoot(const std::string& module) const {
    return offers_.contains("") && module.find('.') == std::string::npos;
  }

  bool Take(const std::string& module, const Outline::Import& import, Words& carried) const {
    const auto found = offers_.find(module);
    if (found == offers_.end()) return false;
    const Offer& offer = found->second;
    if (import.name == "*") {
      carried.insert(offer.names.begin(), offer.names.end());
      return offer.is_affected;
    }
    const bool is_submodule = modules_.contains(import.name) && !defined_.contains(import.name);
    if (offer.names.contains(import.name) || (offer.is_affected && !is_submodule))
      carried.insert(import.alias);
    return false;
  }

  const std::map<std::string, Outline>& files_;
  Words modules_;
  std::set<std::string> affected_;
  // By path, the imported names that may carry a change.
  std::map<std::string, Words> carried_;
  std::map<std::string, Offer> offers_;
  // The names of the modules and folders that hold something that may.
  Words holders_;
  // At the top level of affected files.
  Words defined_;
};

}  // namespace

std::set<std::string> FilesReaching(const std::set<std::string>& changed,
                                    const std::map<std::string, Outline>& files) {
  return Spread(changed, files).Run();
}

}  // namespace census::client
