// census.toml, as docs/reference/configuration.md describes it.

#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "census/v1/submission.pb.h"

namespace census::client {

inline constexpr std::string_view kConfigName = "census.toml";
inline constexpr int kConfigVersion = 1;

using Aspects = std::set<v1::Aspect>;

// By the names that `allow` and --allow take.
const std::map<std::string, v1::Aspect>& AspectsByName();

// A finding that the user has read, and decided to live with.
struct Acceptance {
  v1::FindingKind kind = v1::FINDING_KIND_UNSPECIFIED;
  // An absolute file or folder.
  std::filesystem::path path;
  // Empty for any.
  std::string symbol;
  std::string reason;
};

// Returns the reason for accepting a finding of the implementation in this absolute file, or "".
std::string ReasonToAccept(std::span<const Acceptance> accepted, v1::FindingKind kind,
                           const std::filesystem::path& file, const std::string& symbol);

struct Config {
  struct Entry {
    // Its path is relative to the root. The second one of a path and a symbol has the label "2".
    v1::Declaration declaration;
    // FILE:LINE, for messages.
    std::string place;
    // For `check`. Empty or 0 if they aren't given.
    std::string same_as;
    double tolerance = 0;
    Aspects allowed;
  };

  // Those that name the file, or else those that name none. Each comes back with the path.
  std::vector<Entry> EntriesFor(const std::string& path, const std::string& symbol) const;

  // Absolute.
  std::filesystem::path root;
  // The overrides of name, ref, commit, licence and paper.
  v1::Repository repository;
  std::vector<Entry> implementations;
  // For every implementation.
  Aspects allowed;
  std::vector<Acceptance> accepted;
};

// Throws Error, with the line and what would be right there.
Config ReadConfig(const std::filesystem::path& file);
// The same, for text that stands in for the file's.
Config ParseConfig(std::string_view text, const std::filesystem::path& file);

// From lines such as "init.dim = 16". Errors cite `name` as their file.
v1::Arguments ParseArguments(const std::string& lines, const std::string& name);

}  // namespace census::client
