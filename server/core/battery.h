// The constants that affect a number, besides the probes (server/core/probes.h). The battery's id
// hashes those of a census, so that results from before and after a change are never compared.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace census::battery {

// Raise this with any change to a rule, constant or probe that Id does not hash.
inline constexpr int kRulesVersion = 2;

// The ids of earlier releases. A server runs their sources again.
inline constexpr std::array<std::string_view, 1> kEarlier = {"fb6d601db446"};

// Seeds torch, NumPy and `random` before construction.
inline constexpr uint64_t kSeed = 0;

// Values are rounded to multiples of 1 / kRounding.
inline constexpr double kRounding = 1e6;

// A float is the sum of four 16-bit fields, less its mean, over its standard deviation.
inline constexpr double kFloatMean = 131070;
inline constexpr double kFloatDeviation = 37837;
inline constexpr uint64_t kIntBound = 4;

// The streams of canonical weights.
inline constexpr uint64_t kMatrixStream = 1U << 20U;
inline constexpr uint64_t kVectorStream = kMatrixStream + 1;
// A weight that must be positive is e to the power of this times a normal value.
inline constexpr double kLogSpread = 0.4;

// The first of the streams that weigh the sums of a reading.
inline constexpr uint64_t kSumStream = kMatrixStream + 2;

inline constexpr int kMaxStandardRank = 5;

// Requires 0 <= rank <= kMaxStandardRank.
std::span<const int> StandardShape(int rank);

// Twelve hex digits.
const std::string& Id();

}  // namespace census::battery
