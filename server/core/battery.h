// Every constant that affects a number. docs/reference/method.md explains them. All go into the
// battery's id, so results from before and after a change are never compared.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace census::battery {

// Raise this with any change to a rule that is code rather than a constant below.
inline constexpr int kRulesVersion = 1;

// Seeds torch, NumPy and `random` before construction.
inline constexpr uint64_t kSeed = 0;

// Values are rounded to multiples of 1 / kRounding.
inline constexpr double kRounding = 1e6;

// A float is the sum of four 16-bit fields, less its mean, over its standard deviation.
inline constexpr double kFloatMean = 131070;
inline constexpr double kFloatDeviation = 37837;
inline constexpr uint64_t kIntBound = 4;

// The probes that make up a family's id, each with the factor on its float inputs.
struct CoreProbe {
  std::string_view name;
  double scale = 1;
  bool is_long = false;
};
inline constexpr std::array<CoreProbe, 4> kCoreProbes = {{{.name = "unit"},
                                                          {.name = "large", .scale = 16},
                                                          {.name = "small", .scale = 1.0 / 256},
                                                          {.name = "long", .is_long = true}}};
inline constexpr int kLongSequence = 33;

// The streams of canonical weights.
inline constexpr uint64_t kMatrixStream = 1U << 20U;
inline constexpr uint64_t kVectorStream = kMatrixStream + 1;

// The first of the streams that weigh the sums of a sketch.
inline constexpr uint64_t kSketchStream = kMatrixStream + 2;

// Extra probes at other sizes. The second has an even head width, as rotary embeddings need.
struct OtherSizes {
  std::string_view name;
  int width;
  int heads;
};
inline constexpr std::array<OtherSizes, 2> kOtherSizes = {
    {{.name = "width_21", .width = 21, .heads = 3}, {.name = "width_18", .width = 18, .heads = 3}}};

inline constexpr int kMaxStandardRank = 5;

// Requires 0 <= rank <= kMaxStandardRank.
std::span<const int> StandardShape(int rank);

// Twelve hex digits.
const std::string& Id();

}  // namespace census::battery
