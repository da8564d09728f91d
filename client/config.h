// census.toml, as docs/configuration.md describes it.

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
    // Its path is relative to the root.
    v1::Declaration declaration;
    // FILE:LINE, for messages.
    std::string place;
  };

  // Absolute.
  std::filesystem::path root;
  // The overrides of name, ref, commit, licence and paper.
  v1::Repository repository;
  std::vector<Entry> implementations;
};

// Throws Error, with the line and what would be right there.
Config ReadConfig(const std::filesystem::path& file);

}  // namespace census::client
