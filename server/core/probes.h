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
  // Its weights will be replaced, so a large one may repeat a few random values.
  bool draws_few = false;

  bool operator==(const Mode&) const = default;
};

// One call of an implementation, in terms of how it departs from the fitted one.
struct Probe {
  enum class Sizes : uint8_t { kUsual, kLong, kFar, kOther };
  enum class Mask : uint8_t { kNone, kOneHidden, kAllTrue, kAllFalse, kByItem, kByQuery };

  // Much code has a fixed width or a largest length, and is no other computation for that.
  constexpr bool MayBeRefused() const { return sizes == Sizes::kFar || sizes == Sizes::kOther; }

  std::string_view name;
  // Its digest is part of a family's id.
  bool is_core = false;
  // What a diff calls a difference here.
  v1::Condition condition = v1::CONDITION_UNSPECIFIED;
  // The factor on float inputs.
  double scale = 1;
  Sizes sizes = Sizes::kUsual;
  // The parameters are multiplied by the first of kWeightFactors at which the output holds still.
  bool has_large_weights = false;
  // The constructor's dropout rates of 0 are raised. Code that has none would give what kUnit does.
  bool raises_dropout = false;
  // The values of the call's `mask_index`-th optional mask.
  Mask mask = Mask::kNone;
  int mask_index = 0;
};

namespace probes {

inline constexpr Probe kUnit = {.name = "unit", .is_core = true};

constexpr Probe Masked(std::string_view name, int index, Probe::Mask mask) {
  return {.name = name, .condition = v1::CONDITION_MASKS, .mask = mask, .mask_index = index};
}

inline constexpr double kLargeScale = 16;
inline constexpr double kSmallScale = 1.0 / 256;

// Negative, so that a lone weight is seen with both signs.
inline constexpr std::array kWeightFactors = {-12.0, -4.0, -1.5};
inline constexpr int kLongLength = 33;
// Past 256, and a multiple of the usual windows and strides.
inline constexpr int kFarLength = 288;
// At the standard sizes, the number of heads is that of items and the root of the head's width.
inline constexpr int kOtherWidth = 24;
inline constexpr int kOtherHeads = 3;

// In the order in which they are taken.
inline constexpr auto kTaken = std::to_array<Probe>({
    kUnit,
    {.name = "large",
     .is_core = true,
     .condition = v1::CONDITION_EXTREME_SCALES,
     .scale = kLargeScale},
    {.name = "small",
     .is_core = true,
     .condition = v1::CONDITION_EXTREME_SCALES,
     .scale = kSmallScale},
    {.name = "large_weights",
     .is_core = true,
     .condition = v1::CONDITION_EXTREME_SCALES,
     .has_large_weights = true},
    {.name = "long",
     .is_core = true,
     .condition = v1::CONDITION_LONG_SEQUENCES,
     .sizes = Probe::Sizes::kLong},
    {.name = "far",
     .is_core = true,
     .condition = v1::CONDITION_LONG_SEQUENCES,
     .sizes = Probe::Sizes::kFar},
    {.name = "other_sizes",
     .is_core = true,
     .condition = v1::CONDITION_OTHER_SIZES,
     .sizes = Probe::Sizes::kOther},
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
inline auto Core() { return kTaken | std::views::filter(&Probe::is_core); }

// Those that differ only in the scale of their inputs.
inline auto AtUsualSizes() {
  return Core() | std::views::filter([](const Probe& p) {
           return p.sizes == Probe::Sizes::kUsual && !p.has_large_weights;
         });
}

}  // namespace probes
}  // namespace census
