#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/check/pairing.h"
#include "client/project/outline.h"
#include "client/project/source_tree.h"

namespace census::client {

// A top-level class, function or constant whose text differs between two trees, as it is now.
// Or a whole settings file, under its file name.
struct Edit {
  std::string path;
  std::string name;
  int first_line = 0;
  int last_line = 0;

  auto operator<=>(const Edit&) const = default;
};

// What an implementation's definition leads to, by the names in it, and in what those name.
struct Behind {
  std::set<Edit> edits;
  int lines = 0;
};

// What differs between an earlier tree and the present one. Throws Error.
class TreeChanges {
 public:
  // The arguments must outlive this. Of `selection`, the paths and names narrow what is found.
  // Throws for one that neither tree has.
  TreeChanges(const Config& config, const Selection& selection, const SourceTree& before,
              const SourceTree& after);

  bool HasChangedFiles() const { return !changed_.empty(); }

  // Whether the selection takes it.
  bool IsSelected(const v1::Declaration& declaration) const;

  // The implementations that are new, gone, elsewhere, have another code sha, or read a setting
  // that changed. A changed file that doesn't parse gives one pair, whose `after` has the failure.
  std::vector<Pair> Find(Session& session);

  Behind Follow(const v1::Found& before, const v1::Found& after);

 private:
  using Outlines = std::map<std::string, Outline>;

  Edit EditOfSettings(const std::filesystem::path& file) const;
  // Of the changed settings files whose names are in the text.
  std::set<Edit> SettingsEditsIn(std::string_view text) const;
  bool ReadsChangedSettings(const v1::Found& before, const v1::Found& after);
  SourceTree::Search FirstSearch();
  std::vector<v1::Found> FindImported(Session& session, const std::vector<v1::Found>& before,
                                      const std::vector<v1::Found>& after);
  std::vector<v1::Found> FindUnreadable(Session& session);
  bool IsWithinPaths(const std::string& path) const;

  const Config& config_;
  const Selection& selection_;
  const SourceTree& before_;
  const SourceTree& after_;
  std::set<std::string> changed_;
  std::vector<std::filesystem::path> changed_settings_;
  // The selection's, made absolute.
  std::vector<std::filesystem::path> paths_;
  // By path, as far as they were needed.
  Outlines old_outlines_;
  Outlines new_outlines_;
};

}  // namespace census::client
