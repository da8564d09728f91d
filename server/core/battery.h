// Every constant that affects a number. docs/method.md explains them. All go into the battery's id,
// so results from before and after a change are never compared.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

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

inline constexpr int kMaxStandardRank = 5;

// Requires 0 <= rank <= kMaxStandardRank.
std::span<const int> StandardShape(int rank);

// Twelve hex digits.
const std::string& Id();

}  // namespace census::battery
