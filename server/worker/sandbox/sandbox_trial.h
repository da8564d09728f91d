// Finds out which of a sandbox's guards hold on this machine, by trying to get past each.

#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/worker/sandbox/sandbox.h"

namespace census {

struct Trial {
  // Those that the kernel has, whether or not they held.
  std::set<Guard> usable;
  // By name.
  std::vector<std::string> passed;
  // For each of the others, its name and what went wrong.
  std::vector<std::string> gaps;
};

// Works in `folder`, and leaves it as it was. No job may be able to read any of `secrets`. The
// calling process must have one thread.
Trial TrySandbox(const Sandbox& sandbox, const std::filesystem::path& folder,
                 std::span<const std::filesystem::path> secrets);

}  // namespace census
