#include "server/core/digest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ranges>
#include <utility>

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

// Hashes words a block at a time, since an array may have millions.
class WordHash {
 public:
  explicit WordHash(Sha256& hash) : hash_(hash) {}

  void Add(uint64_t word) {
    if (count_ == block_.size()) Flush();
    block_.at(count_++) = word;
  }

  void Flush() {
    hash_.Add({reinterpret_cast<const char*>(block_.data()),
               std::exchange(count_, 0) * sizeof(uint64_t)});
  }

 private:
  Sha256& hash_;
  std::array<uint64_t, 512> block_ = {};
  size_t count_ = 0;
};

void AddRoundedAbsolutely(const wire::RawArray& array, WordHash& words) {
  for (const double value : array.values()) words.Add(RoundedBits(value));
}

void AddRoundedRelatively(const wire::RawArray& array, WordHash& words) {
  // Outputs are often exactly 1, or a short binary fraction. These keep them off every boundary.
  constexpr double kOffPowersOfTwo = 1.37;
  constexpr double kOffHalves = 0.0137;
  double magnitude = 0;
  for (const double value : array.values()) {
    if (std::abs(value) < kFilledIn) magnitude = std::max(magnitude, std::abs(value));
  }
  for (const double value : array.values()) {
    int exponent = 0;
    if (std::isfinite(value))
      std::frexp(std::max(magnitude, std::abs(value)) / kOffPowersOfTwo, &exponent);
    // Steps are at most a millionth of the magnitude.
    const double steps = std::ldexp(value, 1 - exponent) * battery::kRounding;
    words.Add(RoundedBits(std::rint(steps + kOffHalves)));
    words.Add(static_cast<uint64_t>(exponent));
  }
}

std::string Digest(std::string_view structure, const wire::RawOutput& output, int array_count,
                   void (*add_rounded)(const wire::RawArray&, WordHash&)) {
  Sha256 hash;
  hash.Add(structure);
  WordHash words(hash);
  for (const wire::RawArray& array : output.arrays() | std::views::take(array_count)) {
    hash.Add(absl::StrCat("[", absl::StrJoin(array.shape(), ","), "]"));
    add_rounded(array, words);
    words.Flush();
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

std::string DigestOf(const wire::RawOutput& output) {
  return Digest(output.structure(), output, output.arrays_size(), AddRoundedAbsolutely);
}

std::string RelativeDigestOf(const wire::RawOutput& output, int array_count) {
  return Digest("", output, array_count, AddRoundedRelatively);
}

}  // namespace census
