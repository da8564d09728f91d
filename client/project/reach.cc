// A file is *affected* if it changed, or if its code uses a name that may carry a change. Any name
// of an affected file may. A file that only imports such a name, as a package's __init__.py does,
// passes on that name and no other, which is what keeps the result small.
//
// A *module* here is a file's path without ".py", or a folder's. The root's is empty.

#include "client/project/reach.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace census::client {
namespace {

namespace fs = std::filesystem;

std::string ModuleOf(const fs::path& path) {
  return path.stem() == "__init__" ? path.parent_path() : path.parent_path() / path.stem();
}

std::string Child(const std::string& module, const std::string& name) {
  return module.empty() || name.empty() ? module + name : module + "/" + name;
}

// What a star import takes, if `__all__` spells that out.
std::optional<Words> ExportsOf(const Outline& outline) {
  std::optional<Words> exports;
  for (const Outline::Block& block : outline.blocks) {
    if (!block.names.contains("__all__")) continue;
    if (block.text.find_first_of("+*.") != std::string::npos || block.words.contains("for") ||
        block.text.find('[') == std::string::npos || exports)
      return std::nullopt;
    exports = block.words;
    exports->erase("__all__");
  }
  return exports;
}

class Spread {
 public:
  Spread(const std::map<std::string, Outline>& changed, const std::map<std::string, Outline>& files)
      : files_(files) {
    for (const auto* list : {&changed, &files}) {
      for (const auto& [path, _] : *list) {
        for (fs::path module = ModuleOf(path); !module.empty(); module = module.parent_path())
          by_last_name_[module.filename()].insert(module);
      }
    }
    for (const auto& [path, before] : changed) {
      if (!before.blocks.empty() || !files.contains(path)) Affect(path, before);
      if (files.contains(path)) Affect(path, files.at(path));
    }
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
  // What a module passes on.
  struct Offer {
    bool is_affected = false;
    // A star import of it may take any name.
    bool is_open = false;
    Words names;
  };

  Offer& OfferOf(const std::string& path) {
    for (fs::path module = ModuleOf(path); !module.empty(); module = module.parent_path())
      holders_.insert(module);
    holders_.insert("");
    return offers_[ModuleOf(path)];
  }

  void Affect(const std::string& path, const Outline& outline) {
    affected_.insert(path);
    Offer& offer = OfferOf(path);
    offer.is_affected = true;
    std::optional<Words> exports = ExportsOf(outline);
    offer.is_open |= !exports;
    if (exports) offer.names.merge(*exports);
    for (const Outline::Block& block : outline.blocks) {
      // As in "from . import layers", which is still that module.
      if (!block.text.starts_with('.') || !absl::StrContains(block.text, ". "))
        defined_.insert(block.names.begin(), block.names.end());
    }
  }

  // Returns whether it learnt something.
  bool Visit(const std::string& path, const Outline& outline) {
    Words& carried = carried_[path];
    const size_t known = carried.size();
    bool is_affected = false;
    for (const Outline::Import& import : outline.imports) {
      // "import a.b" binds `a`, and "import a.b as c" binds a part of that.
      const std::string top = import.module.substr(0, import.module.find('.'));
      for (const std::string& module : Meanings(path, import.module))
        is_affected |= Take(module, import, carried);
      if (import.name.empty() && import.alias == top) {
        for (const std::string& module : Meanings(path, top)) Take(module, import, carried);
      }
    }
    const auto uses = [&](std::string_view name) { return outline.words.contains(name); };
    is_affected |=
        !carried.empty() && (std::ranges::any_of(carried, uses) || uses("globals") || uses("eval"));
    if (is_affected) Affect(path, outline);
    if (!carried.empty()) OfferOf(path).names.insert(carried.begin(), carried.end());
    return is_affected || carried.size() > known;
  }

  // No fewer than Repository.candidates gives, in the worker's scan.
  std::vector<std::string> Meanings(const fs::path& importer, const std::string& dotted) const {
    const std::vector<std::string> parts = absl::StrSplit(dotted, '.', absl::SkipEmpty());
    const std::string tail = absl::StrJoin(parts, "/");
    if (dotted.starts_with('.')) {
      fs::path package = importer;
      for (size_t i = 0; i < dotted.size() && dotted[i] == '.'; ++i)
        package = package.parent_path();
      return {Child(package, tail)};
    }
    if (parts.front() == "torch" || parts.front() == "numpy") return {};
    std::vector<std::string> modules;
    // The root may go by any name.
    if (parts.size() > 1 || files_.contains("__init__.py"))
      modules.push_back(absl::StrJoin(parts.begin() + 1, parts.end(), "/"));
    const auto namesakes = by_last_name_.find(parts.back());
    if (namesakes == by_last_name_.end()) return modules;
    for (const std::string& module : namesakes->second) {
      const std::string home = fs::path(module).parent_path();
      // One word doesn't mean a module deep in another package.
      const bool is_far = parts.size() == 1 && absl::StrContains(home, '/') &&
                          files_.contains(home + "/__init__.py") &&
                          !importer.string().starts_with(home + "/");
      if (!is_far && (module == tail || module.ends_with("/" + tail))) modules.push_back(module);
    }
    return modules;
  }

  // Adds the names that the import binds, if they may carry a change. Returns true if any name may.
  bool Take(const std::string& module, const Outline::Import& import, Words& carried) const {
    const std::string child = Child(module, import.name);
    if (holders_.contains(child)) carried.insert(import.alias);
    const auto found = offers_.find(module);
    if (found == offers_.end()) return false;
    const Offer& offer = found->second;
    if (import.name == "*") {
      carried.insert(offer.names.begin(), offer.names.end());
      return offer.is_open;
    }
    const auto namesakes = by_last_name_.find(import.name);
    const bool is_submodule = namesakes != by_last_name_.end() &&
                              namesakes->second.contains(child) && !defined_.contains(import.name);
    if (offer.names.contains(import.name) || (offer.is_affected && !is_submodule))
      carried.insert(import.alias);
    return false;
  }

  const std::map<std::string, Outline>& files_;
  std::map<std::string, Words> by_last_name_;
  std::set<std::string> affected_;
  // By path, the imported names that may carry a change.
  std::map<std::string, Words> carried_;
  std::map<std::string, Offer> offers_;
  // The modules that hold something that may, if only in a submodule.
  Words holders_;
  // At the top level of affected files.
  Words defined_;
};

}  // namespace

std::set<std::string> FilesReaching(const std::map<std::string, Outline>& changed,
                                    const std::map<std::string, Outline>& files) {
  return Spread(changed, files).Run();
}

}  // namespace census::client
