// A *settings file* is one in YAML, JSON or TOML that Python code names. This chooses those to
// upload. Paths are absolute, under a canonical root.

#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "client/project/work_tree.h"

namespace census::client {

// By its suffix.
bool MayHoldSettings(const std::filesystem::path& path);

// What the strings in one file's code say about settings files.
struct Naming {
  // How their paths end, such as "base.yaml" or "configs/base.yaml".
  std::set<std::filesystem::path> tails;
  // The folders that may be joined in front of those.
  std::set<std::filesystem::path> folders;
};

Naming NamingIn(std::string_view code);

class SettingsFiles {
 public:
  // `git` must outlive this.
  SettingsFiles(std::filesystem::path root, WorkTree& git) : root_(std::move(root)), git_(git) {}

  // Looks from the source's folder, and from each one above it.
  void AddNamedBy(const std::filesystem::path& source, std::string_view code);

  const std::set<std::filesystem::path>& taken() const { return taken_; }
  // With the reason for each. Those that git ignores need none, and are not among them.
  const std::map<std::filesystem::path, std::string>& withheld() const { return withheld_; }

 private:
  void AddUnder(const std::filesystem::path& folder, const Naming& naming, int depth);
  void Add(const std::filesystem::path& file);
  std::string ReasonToWithhold(const std::filesystem::path& file);

  std::filesystem::path root_;
  WorkTree& git_;
  std::set<std::filesystem::path> taken_;
  std::map<std::filesystem::path, std::string> withheld_;
};

}  // namespace census::client
