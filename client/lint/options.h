#pragma once

#include <filesystem>

namespace census::client {

// The flags of `lint` alone. Each says where else to report.
struct LintOptions {
  // A folder.
  std::filesystem::path repro;
  std::filesystem::path sarif;
  bool annotate = false;
};

}  // namespace census::client
