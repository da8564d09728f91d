// Where workers spend their time, as the labels of census_stage_seconds_total.

#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "server/core/findings.h"
#include "server/core/probes.h"

namespace census {

// Both are literals.
struct Stage {
  std::string_view name;
  // Only for probes.
  std::string_view group;

  auto operator<=>(const Stage&) const = default;
};

namespace stages {

inline constexpr Stage kIsolation = {.name = "isolation"};
inline constexpr Stage kScan = {.name = "scan"};
inline constexpr Stage kLoad = {.name = "load"};
inline constexpr Stage kFit = {.name = "fit"};
inline constexpr Stage kCall = {.name = "call"};
inline constexpr Stage kPlan = {.name = "plan"};
inline constexpr Stage kCommit = {.name = "commit"};
// All groups that only a comparison takes.
inline constexpr Stage kComparison = {.name = "probes", .group = "comparison"};

inline const std::vector<Stage>& All() {
  static const std::vector<Stage> kAll = [] {
    std::vector<Stage> all = {kIsolation, kScan, kLoad, kFit, kCall, kPlan, kCommit, kComparison};
    const auto add = [&](std::string_view group) {
      all.push_back({.name = kComparison.name, .group = group});
    };
    for (const Probe& probe : probes::kTaken) {
      if (probe.mask == Probe::Mask::kNone || probe.mask == Probe::Mask::kOneHidden)
        add(probe.name);
    }
    std::ranges::for_each(std::to_array<std::string_view>(
                              {"weights", "state", "seeds", "initialisation", "arguments", "batch",
                               "further calls", "layout", "portrait", kSelfChecks}),
                          add);
    return all;
  }();
  return kAll;
}

// By the name in a ProbeGroup.
inline Stage OfGroup(std::string_view group) {
  const auto known = std::ranges::find(All(), Stage{.name = kComparison.name, .group = group});
  return known == All().end() ? kComparison : *known;
}

}  // namespace stages
}  // namespace census
