#include "server/core/digest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/sha256.h"
#include "server/core/battery.h"
#include "server/core/limits.h"

namespace census {
namespace {

static_assert(std::endian::native == std::endian::little, "digests hash little-endian doubles");

uint64_t RoundedBits(double value) {
  if (std::isnan(value)) return 0x7FF8000000000000;
  // Adding zero turns -0 into +0.
  return std::bit_cast<uint64_t>((std::rint(value * battery::kRounding) / battery::kRounding) +
                                 0.0);
}

// Masks put larger values in place of infinity, and those must not swamp the others.
constexpr double kFilledIn = 9e3;

std::vector<uint64_t> RoundedAbsolutely(const wire::RawArray& array) {
  std::vector<uint64_t> bits(array.values_size());
  std::ranges::transform(array.values(), bits.begin(), RoundedBits);
  return bits;
}

std::vector<uint64_t> RoundedRelatively(const wire::RawArray& array) {
  // Outputs are often exactly 1, or a short binary fraction. These keep them off every boundary.
  constexpr double kOffPowersOfTwo = 1.37;
  constexpr double kOffHalves = 0.0137;
  double magnitude = 0;
  for (const double value : array.values()) {
    if (std::abs(value) < kFilledIn) magnitude = std::max(magnitude, std::abs(value));
  }
  std::vector<uint64_t> bits;
  for (const double value : array.values()) {
    int exponent = 0;
    if (std::isfinite(value))
      std::frexp(std::max(magnitude, std::abs(value)) / kOffPowersOfTwo, &exponent);
    // Steps are at most a millionth of the magnitude.
    const double steps = std::ldexp(value, 1 - exponent) * battery::kRounding;
    bits.push_back(RoundedBits(std::rint(steps + kOffHalves)));
    bits.push_back(static_cast<uint64_t>(exponent));
  }
  return bits;
}

std::string Digest(const wire::RawOutput& output,
                   std::vector<uint64_t> (*rounded)(const wire::RawArray&)) {
  Sha256 hash;
  hash.Add(output.structure());
  for (const wire::RawArray& array : output.arrays()) {
    const std::vector<uint64_t> bits = rounded(array);
    hash.Add(absl::StrCat("[", absl::StrJoin(array.shape(), ","), "]"));
    hash.Add({reinterpret_cast<const char*>(bits.data()), bits.size() * sizeof(uint64_t)});
  }
  return Shorten(hash.Finish());
}

}  // namespace

absl::Status ValidateOutput(const wire::RawOutput& output) {
  if (std::ranges::count(output.structure(), '*') != output.arrays_size()) {
    return absl::InvalidArgumentError("the output's structure doesn't match its arrays");
  }
  int64_t total = 0;
  for (const wire::RawArray& array : output.arrays()) {
    total += array.values_size();
    if (total > limits::kElements) {
      return absl::InvalidArgumentError(
          absl::StrCat("the output has over ", limits::kElements, " values"));
    }
    int64_t elements = 1;
    for (const int size : array.shape()) {
      if (size < 0) return absl::InvalidArgumentError("an output has a negative size");
      elements = std::min(elements * size, limits::kElements + 1);
    }
    if (elements != array.values_size()) {
      return absl::InvalidArgumentError("an output doesn't fill its shape");
    }
  }
  return absl::OkStatus();
}

std::string DigestOf(const wire::RawOutput& output) { return Digest(output, RoundedAbsolutely); }

std::string RelativeDigestOf(const wire::RawOutput& output) {
  return Digest(output, RoundedRelatively);
}

}  // namespace census
