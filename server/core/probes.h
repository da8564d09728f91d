// The battery's probes, which every member takes. Members and diffs carry a probe's name, and
// whoever needs to know more of it looks it up here: nothing takes a name apart.

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ranges>
#include <string_view>

#include "census/v1/diff.pb.h"

namespace census {

// How an instance is built and called.
struct Mode {
  bool training = false;
  bool gradients = false;
};

// One call of an implementation, in terms of how it departs from the fitted one.
struct Probe {
  // The most that its output counts for. Each use includes those after it.
  enum class Use : uint8_t { kFamily, kDiff, kMember };
  enum class Mask : uint8_t { kNone, kOneHidden, kAllTrue, kAllFalse, kByItem, kByQuery };

  std::string_view name;
  Use use = Use::kDiff;
  // What a diff calls a difference here.
  v1::Condition condition = v1::CONDITION_UNSPECIFIED;
  Mode mode;
  bool zero_biases = false;
  // The factor on float inputs.
  double scale = 1;
  // If above 0, the length of the sequence.
  int length = 0;
  // If above 0, other sizes for the constructor and the call.
  int width = 0;
  int heads = 0;
  // The constructor's dropout rates of 0 are raised. Code that has none would give what kUnit does.
  bool raises_dropout = false;
  // The values of the call's `mask_index`-th optional mask.
  Mask mask = Mask::kNone;
  int mask_index = 0;
};

namespace probes {

inline constexpr Probe kUnit = {.name = "unit", .use = Probe::Use::kFamily};

constexpr Probe Masked(std::string_view name, int index, Probe::Mask mask) {
  return {.name = name, .condition = v1::CONDITION_MASKS, .mask = mask, .mask_index = index};
}

inline constexpr double kLargeScale = 16;
inline constexpr double kSmallScale = 1.0 / 256;

// In the order in which they are taken. Those of the family and the other sizes are part of the
// battery's id.
inline constexpr auto kTaken = std::to_array<Probe>({
    kUnit,
    {.name = "large",
     .use = Probe::Use::kFamily,
     .condition = v1::CONDITION_EXTREME_SCALES,
     .scale = kLargeScale},
    {.name = "small",
     .use = Probe::Use::kFamily,
     .condition = v1::CONDITION_EXTREME_SCALES,
     .scale = kSmallScale},
    {.name = "long",
     .use = Probe::Use::kFamily,
     .condition = v1::CONDITION_LONG_SEQUENCES,
     .length = 33},
    {.name = "no_biases", .use = Probe::Use::kMember, .zero_biases = true},
    {.name = "width_21", .condition = v1::CONDITION_OTHER_SIZES, .width = 21, .heads = 3},
    // An even head width, as rotary embeddings need.
    {.name = "width_18", .condition = v1::CONDITION_OTHER_SIZES, .width = 18, .heads = 3},
    {.name = "dropout", .condition = v1::CONDITION_DROPOUT, .raises_dropout = true},
    Masked("mask", 0, Probe::Mask::kOneHidden),
    Masked("mask_all_true", 0, Probe::Mask::kAllTrue),
    Masked("mask_all_false", 0, Probe::Mask::kAllFalse),
    Masked("mask_by_item", 0, Probe::Mask::kByItem),
    Masked("mask_by_query", 0, Probe::Mask::kByQuery),
    Masked("mask2", 1, Probe::Mask::kOneHidden),
    Masked("mask2_all_true", 1, Probe::Mask::kAllTrue),
    Masked("mask2_all_false", 1, Probe::Mask::kAllFalse),
    Masked("mask2_by_item", 1, Probe::Mask::kByItem),
    Masked("mask2_by_query", 1, Probe::Mask::kByQuery),
});

// The arrays after the first that kUnit returned.
inline constexpr Probe kFurtherOutputs = {.name = "further_outputs",
                                          .condition = v1::CONDITION_FURTHER_OUTPUTS};

// A name that this release doesn't know gives a probe with the defaults.
inline Probe Named(std::string_view name) {
  if (const auto* taken = std::ranges::find(kTaken, name, &Probe::name); taken != kTaken.end())
    return *taken;
  return name == kFurtherOutputs.name ? kFurtherOutputs : Probe{.name = name};
}

// The core probes, whose digests make up a family's id.
inline auto Core() {
  return kTaken | std::views::filter([](const Probe& p) { return p.use == Probe::Use::kFamily; });
}

inline auto OtherSizes() {
  return kTaken | std::views::filter([](const Probe& probe) { return probe.width > 0; });
}

}  // namespace probes
}  // namespace census
