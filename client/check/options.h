#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "client/project/config.h"

namespace census::client {

// The flags of `check` alone.
struct CheckOptions {
  // A git revision. With one, there is no lock.
  std::string against;
  // With `against`: what was meant to change, as SYMBOL, PATH:SYMBOL or PATH.
  std::vector<std::string> accepted;
  bool update = false;
  // A git revision that holds the locked code.
  std::string base;
  Aspects allowed;
  // Where else to report, if anywhere.
  std::filesystem::path junit;
  std::filesystem::path summary;
  std::filesystem::path repro;
  bool annotate = false;
};

}  // namespace census::client
