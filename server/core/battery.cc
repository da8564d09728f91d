#include "server/core/battery.h"

#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/sha256.h"
#include "server/core/probes.h"

namespace census::battery {
namespace {

std::string Description() {
  std::string text = absl::StrCat("rules ", kRulesVersion, " seed ", kSeed, " rounding ", kRounding,
                                  " float ", kFloatMean, "/", kFloatDeviation, " int ", kIntBound);
  for (int rank = 0; rank <= kMaxStandardRank; ++rank) {
    absl::StrAppend(&text, " [", absl::StrJoin(StandardShape(rank), ","), "]");
  }
  absl::StrAppend(&text, " lengths ", probes::kLongLength, " ", probes::kFarLength, " sizes ",
                  probes::kOtherWidth, "/", probes::kOtherHeads, " streams ", kMatrixStream, " ",
                  kVectorStream);
  for (const Probe& probe : probes::Core())
    absl::StrAppend(&text, " ", probe.name, " ", probe.scale);
  return text;
}

}  // namespace

std::span<const int> StandardShape(int rank) {
  static const std::array<std::vector<int>, kMaxStandardRank + 1> kShapes = {
      {{}, {8}, {4, 8}, {2, 4, 8}, {2, 3, 4, 4}, {2, 3, 2, 4, 4}}};
  return kShapes.at(rank);
}

const std::string& Id() {
  static const std::string kId = Shorten(HashOf({Description()}));
  return kId;
}

}  // namespace census::battery
