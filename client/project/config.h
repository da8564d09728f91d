// census.toml, as docs/reference/configuration.md describes it.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "census/v1/submission.pb.h"

namespace census::client {

inline constexpr std::string_view kConfigName = "census.toml";
inline constexpr int kConfigVersion = 1;

struct Config {
  struct Entry {
    // Its path is relative to the root. The second one of a path and a symbol has the label "2".
    v1::Declaration declaration;
    // FILE:LINE, for messages.
    std::string place;
    // For `check`. Empty or 0 if they aren't given.
    std::string same_as;
    double tolerance = 0;
  };

  // Absolute.
  std::filesystem::path root;
  // The overrides of name, ref, commit, licence and paper.
  v1::Repository repository;
  std::vector<Entry> implementations;
};

// Throws Error, with the line and what would be right there.
Config ReadConfig(const std::filesystem::path& file);

// From lines such as "init.dim = 16". Errors cite `name` as their file.
v1::Arguments ParseArguments(const std::string& lines, const std::string& name);

}  // namespace census::client
