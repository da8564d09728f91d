#include "client/check/tree_changes.h"

#include <algorithm>
#include <future>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "client/errors.h"
#include "client/project/reach.h"
#include "client/project/settings_files.h"
#include "client/project/source_files.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

using FoundList = std::vector<v1::Found>;
using Key = std::pair<std::string, std::string>;

Key KeyOf(const v1::Found& found) {
  return {found.declaration().path(), found.declaration().symbol()};
}

std::set<Key> KeysOf(const FoundList& list) {
  std::set<Key> keys;
  for (const v1::Found& found : list) keys.insert(KeyOf(found));
  return keys;
}

FoundList Search(Session& session, const SourceTree& tree, const SourceTree::Search& search) {
  const v1::FindImplementationsResponse response = tree.Find(session, search);
  return {response.implementations().begin(), response.implementations().end()};
}

bool IsPython(const std::string& path) { return absl::EndsWithIgnoreCase(path, ".py"); }

// Empty for a notebook or an archive.
const Outline& OutlineIn(const SourceTree& tree, const std::string& path,
                         std::map<std::string, Outline>& known) {
  const auto [entry, is_new] = known.try_emplace(path);
  if (is_new && IsPython(path)) entry->second = OutlineOf(tree.Read(path));
  return entry->second;
}

bool Mentions(const SourceTree& tree, const std::string& path, const std::string& name) {
  if (!IsSource(path)) return false;
  const std::string text = tree.Read(path);
  return absl::StrContains(text, name) && WordsOf(text).contains(name);
}

// Looks by name for what one tree's search didn't take for an implementation.
void Complete(Session& session, const SourceTree& tree, const FoundList& others, FoundList& found) {
  const std::set<Key> known = KeysOf(found);
  SourceTree::Search search;
  for (const v1::Found& other : others) {
    const auto [path, symbol] = KeyOf(other);
    if (known.contains({path, symbol}) || !Mentions(tree, path, symbol)) continue;
    search.paths.insert(path);
    search.declarations.push_back(other.declaration());
  }
  std::ranges::move(Search(session, tree, search), std::back_inserter(found));
}

// The top-level statements of an implementation's files, by the names that they bind.
using Blocks = std::multimap<std::string, std::pair<std::string, const Outline::Block*>>;

Blocks BlocksOf(const v1::Found& found, const SourceTree& tree,
                std::map<std::string, Outline>& known) {
  Blocks blocks;
  for (const std::string& path : found.paths()) {
    for (const Outline::Block& block : OutlineIn(tree, path, known).blocks) {
      for (const std::string& name : block.names) blocks.emplace(name, std::pair(path, &block));
    }
  }
  return blocks;
}

bool IsSettingsClass(const Outline::Block& block) {
  return block.is_definition &&
         std::ranges::any_of(std::array{"Args", "Cfg", "Config", "Options", "Params", "Settings"},
                             [&](const char* end) { return block.names.begin()->ends_with(end); });
}

// The words on the lines of the file's settings classes that its earlier text lacks. The fit takes
// values from such a class, also for code that doesn't name it.
Words EditedSettings(const Outline& outline, const std::string& earlier) {
  Words words;
  for (const Outline::Block& block : outline.blocks) {
    if (!IsSettingsClass(block)) continue;
    for (const std::string_view line : absl::StrSplit(block.text, '\n')) {
      if (absl::StrContains(line, '=') && !absl::StrContains(earlier, absl::StrCat(line, "\n")))
        words.merge(WordsOf(line));
    }
  }
  return words;
}

bool ReadsAny(const Words& settings, std::string_view code) {
  return std::ranges::any_of(settings, [&](const std::string& field) {
    return std::ranges::any_of(
        std::array{"args.", "cfg.", "config.", "opt.", "params."},
        [&](const char* owner) { return absl::StrContains(code, owner + field); });
  });
}

}  // namespace

TreeChanges::TreeChanges(const Config& config, const Selection& selection, const SourceTree& before,
                         const SourceTree& after)
    : config_(config), selection_(selection), before_(before), after_(after) {
  std::vector<Key> differing;
  std::ranges::set_symmetric_difference(before.hashes(), after.hashes(),
                                        std::back_inserter(differing));
  for (const auto& [path, _] : differing) changed_.insert(path);
  std::ranges::copy_if(changed_, std::back_inserter(changed_settings_), MayHoldSettings);

  const auto in_any_file = [&](const auto& holds) {
    return std::ranges::any_of(std::array{&after, &before}, [&](const SourceTree* tree) {
      return std::ranges::any_of(tree->hashes(),
                                 [&](const auto& file) { return holds(*tree, file.first); });
    });
  };
  for (const fs::path& given : selection.paths) {
    fs::path path = fs::weakly_canonical(fs::absolute(given));
    if (!path.has_filename()) path = path.parent_path();
    if (!in_any_file([&](const SourceTree&, const std::string& file) {
          return IsWithin(config.root / file, path);
        }))
      throw BadInput(given.string() + ": the checkout has no source file there, and had none");
    paths_.push_back(path);
  }
  for (const std::string& name : selection.names) {
    const auto is_declared = [&](const Config::Entry& entry) {
      return entry.declaration.symbol() == name;
    };
    if (std::ranges::none_of(config.implementations, is_declared) &&
        !in_any_file([&](const SourceTree& tree, const std::string& file) {
          return Mentions(tree, file, name);
        }))
      throw BadInput(absl::StrCat("no class or function is named '", name, "', and none was"));
  }
}

bool TreeChanges::IsWithinPaths(const std::string& path) const {
  return paths_.empty() || std::ranges::any_of(paths_, [&](const fs::path& given) {
           return IsWithin(config_.root / path, given);
         });
}

bool TreeChanges::IsSelected(const v1::Declaration& declaration) const {
  return IsWithinPaths(declaration.path()) &&
         (selection_.names.empty() ||
          std::ranges::count(selection_.names, declaration.symbol()) > 0);
}

Edit TreeChanges::EditOfSettings(const fs::path& file) const {
  return {.path = LocalPath(config_.root / file),
          .name = file.filename(),
          .first_line = 1,
          .last_line = 1};
}

std::set<Edit> TreeChanges::SettingsEditsIn(std::string_view text) const {
  std::set<Edit> edits;
  for (const fs::path& file : changed_settings_) {
    if (absl::StrContains(text, file.filename().native())) edits.insert(EditOfSettings(file));
  }
  return edits;
}

bool TreeChanges::ReadsChangedSettings(const v1::Found& before, const v1::Found& after) {
  return !changed_settings_.empty() &&
         std::ranges::any_of(Follow(before, after).edits, MayHoldSettings, &Edit::path);
}

SourceTree::Search TreeChanges::FirstSearch() {
  for (const auto& [path, _] : after_.hashes()) OutlineIn(after_, path, new_outlines_);
  Outlines earlier;
  for (const std::string& path : changed_) OutlineIn(before_, path, earlier);
  for (const auto& [path, _] : after_.hashes()) {
    if (!changed_settings_.empty() && IsPython(path) && !SettingsEditsIn(after_.Read(path)).empty())
      OutlineIn(before_, path, earlier);
  }
  std::set<std::string> reaching = FilesReaching(earlier, new_outlines_);
  // A notebook has no outline, so it may import anything.
  for (const auto& [path, _] : after_.hashes()) {
    if (IsSource(path) && !IsPython(path)) reaching.insert(path);
  }
  // All changed files are searched, since what is selected may have moved to or from any.
  SourceTree::Search search{.paths = changed_, .names = selection_.names, .all = true};
  for (const std::string& path : reaching) {
    const auto is_there = [&](const std::string& name) { return Mentions(after_, path, name); };
    if (IsWithinPaths(path) &&
        (selection_.names.empty() || std::ranges::any_of(selection_.names, is_there)))
      search.paths.insert(path);
  }
  for (const Config::Entry& entry : config_.implementations)
    search.declarations.push_back(entry.declaration);
  return search;
}

FoundList TreeChanges::FindImported(Session& session, const FoundList& before,
                                    const FoundList& after) {
  const std::set<Key> known = KeysOf(after);
  SourceTree::Search search;
  for (const v1::Found& old : before) {
    const auto [path, symbol] = KeyOf(old);
    if (!known.contains({path, symbol}) &&
        std::ranges::count(OutlineIn(after_, path, new_outlines_).imports, symbol,
                           &Outline::Import::name) > 0)
      search.names.push_back(symbol);
  }
  for (const auto& [path, _] : after_.hashes()) {
    if (IsSource(path)) search.paths.insert(path);
  }
  return Search(session, after_, search);
}

// The server says so only of a file in which it looks for some definition.
FoundList TreeChanges::FindUnreadable(Session& session) {
  SourceTree::Search search;
  for (const std::string& path : changed_) {
    const std::vector<Outline::Block>& blocks = OutlineIn(after_, path, new_outlines_).blocks;
    const auto first = std::ranges::find_if(blocks, &Outline::Block::is_definition);
    if (first == blocks.end() || !selection_.names.empty()) continue;
    search.paths.insert(path);
    search.declarations.emplace_back().set_path(path);
    search.declarations.back().set_symbol(*first->names.begin());
  }
  FoundList found = Search(session, after_, search);
  std::erase_if(found, [](const v1::Found& one) { return !one.has_failure(); });
  return found;
}

std::vector<Pair> TreeChanges::Find(Session& session) {
  if (changed_.empty()) return {};
  SourceTree::Search search = FirstSearch();
  // By folder. Those further away that don't import the class are likelier to mean another.
  std::map<fs::path, Words> settings;
  for (const std::string& path : changed_) {
    if (IsPython(path) && before_.hashes().contains(path))
      settings[fs::path(path).parent_path()].merge(
          EditedSettings(new_outlines_[path], before_.Read(path)));
  }
  for (const auto& [path, _] : after_.hashes()) {
    const Words& near = settings[fs::path(path).parent_path()];
    if (!near.empty() && IsPython(path) && ReadsAny(near, after_.Read(path)))
      search.paths.insert(path);
  }
  auto earlier = std::async(std::launch::async, [&] { return Search(session, before_, search); });
  FoundList after = Search(session, after_, search);
  FoundList before = earlier.get();
  Complete(session, after_, before, after);
  Complete(session, before_, after, before);
  std::erase_if(before, [](const v1::Found& found) { return found.has_failure(); });

  const FoundList imported = FindImported(session, before, after);
  std::vector<Pair> pairs = PairUp(std::move(before), std::move(after), imported);
  for (v1::Found& found : FindUnreadable(session)) pairs.push_back({.after = std::move(found)});
  const auto is_selected = [&](const std::optional<v1::Found>& side) {
    return side && IsSelected(side->declaration());
  };
  std::set<std::string> unreadable;
  std::erase_if(pairs, [&](const Pair& pair) {
    if (!is_selected(pair.before) && !is_selected(pair.after)) return true;
    if (!pair.after) return false;
    const std::string& path = pair.after->declaration().path();
    if (pair.after->has_failure())
      return !changed_.contains(path) || !unreadable.insert(path).second;
    return pair.before && KeyOf(*pair.before) == KeyOf(*pair.after) &&
           pair.before->code_sha() == pair.after->code_sha() &&
           !ReadsAny(settings[fs::path(path).parent_path()], pair.after->definition()) &&
           !ReadsChangedSettings(*pair.before, *pair.after);
  });
  return pairs;
}

Behind TreeChanges::Follow(const v1::Found& before, const v1::Found& after) {
  const Blocks old_blocks = BlocksOf(before, before_, old_outlines_);
  const Blocks new_blocks = BlocksOf(after, after_, new_outlines_);
  const std::string& symbol = after.declaration().symbol();
  Behind behind;
  for (const std::string& path : after.paths()) {
    // A notebook has no outline to follow.
    if (IsSource(path) && !IsPython(path)) behind.edits.merge(SettingsEditsIn(after_.Read(path)));
    if (MayHoldSettings(path) && changed_.contains(path)) behind.edits.insert(EditOfSettings(path));
  }
  Words seen = {symbol};
  for (std::vector<std::string> next = {symbol}; !next.empty();) {
    const std::string name = std::move(next.back());
    next.pop_back();
    const auto [first_old, last_old] = old_blocks.equal_range(name);
    for (auto [entry, end] = new_blocks.equal_range(name); entry != end; ++entry) {
      const std::string& path = entry->second.first;
      const Outline::Block& block = *entry->second.second;
      behind.lines += static_cast<int>(std::ranges::count(block.text, '\n'));
      behind.edits.merge(SettingsEditsIn(block.text));
      for (const std::string& word : block.words) {
        if (seen.insert(word).second) next.push_back(word);
      }
      // A new name is used only by code that was edited for it.
      const bool is_new = first_old == last_old && name != symbol;
      const auto is_same = [&](const auto& old) { return old.second.second->text == block.text; };
      if (changed_.contains(path) && !is_new && std::none_of(first_old, last_old, is_same)) {
        behind.edits.insert({.path = LocalPath(config_.root / path),
                             .name = name,
                             .first_line = block.first_line,
                             .last_line = block.last_line});
      }
    }
  }
  return behind;
}

}  // namespace census::client
