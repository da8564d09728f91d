#include "server/core/shared_input.h"

#include <array>
#include <functional>
#include <numeric>
#include <utility>

#include "proto/support/sha256.h"
#include "server/core/battery.h"

namespace census {
namespace {

// SplitMix64, started at stream * 2^32.
uint64_t WordAt(uint64_t stream, uint64_t index) {
  uint64_t z = (stream << 32U) + ((index + 1) * 0x9E3779B97F4A7C15);
  z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27U)) * 0x94D049BB133111EB;
  return z ^ (z >> 31U);
}

// From the sum of its four quarters.
double FloatOf(uint64_t word) {
  constexpr uint64_t kEveryOtherQuarter = 0x0000FFFF0000FFFF;
  const uint64_t pairs = (word & kEveryOtherQuarter) + ((word >> 16U) & kEveryOtherQuarter);
  const auto sum = static_cast<uint32_t>(pairs + (pairs >> 32U));
  return (static_cast<double>(sum) - battery::kFloatMean) / battery::kFloatDeviation;
}

// Each row starts true and ends false, so that under neither polarity a mask hides all of it.
bool BoolAt(uint64_t stream, uint64_t index, uint64_t row_length) {
  const uint64_t column = index % row_length;
  return column == 0 || (column + 1 < row_length && WordAt(stream, index) % 2 == 1);
}

}  // namespace

std::optional<Kind> KindOf(std::string_view dtype) {
  using enum Kind;
  static constexpr auto kKinds =
      std::to_array<std::pair<std::string_view, Kind>>({{"float16", kFloat},
                                                        {"bfloat16", kFloat},
                                                        {"float32", kFloat},
                                                        {"float64", kFloat},
                                                        {"complex64", kFloat},
                                                        {"complex128", kFloat},
                                                        {"uint8", kInt},
                                                        {"int8", kInt},
                                                        {"int16", kInt},
                                                        {"int32", kInt},
                                                        {"int64", kInt},
                                                        {"bool", kBool}});
  for (const auto& [name, kind] : kKinds) {
    if (name == dtype) return kind;
  }
  return std::nullopt;
}

std::string_view NameOf(Kind kind) {
  static constexpr std::array<std::string_view, 3> kNames = {"float", "int", "bool"};
  return kNames.at(static_cast<size_t>(kind));
}

double FloatAt(uint64_t stream, uint64_t index) { return FloatOf(WordAt(stream, index)); }

void WriteFloats(uint64_t stream, uint64_t first, double scale, std::span<double> values) {
  for (double& value : values) value = scale * FloatOf(WordAt(stream, first++));
}

uint64_t StreamOf(std::string_view name) {
  return std::stoull(HashOf({name}).substr(0, 8), nullptr, 16);
}

std::vector<double> SharedInput(std::span<const int> shape, Kind kind, int variant) {
  const uint64_t stream =
      (256 * static_cast<uint64_t>(variant)) + (4 * shape.size()) + static_cast<uint64_t>(kind);
  std::vector<double> values(
      std::accumulate(shape.begin(), shape.end(), size_t{1}, std::multiplies<>()));
  for (size_t i = 0; i < values.size(); ++i) {
    switch (kind) {
      case Kind::kFloat:
        values[i] = FloatAt(stream, i);
        break;
      case Kind::kInt:
        values[i] = static_cast<double>(WordAt(stream, i) % battery::kIntBound);
        break;
      case Kind::kBool:
        values[i] = BoolAt(stream, i, shape.empty() ? 1 : shape.back()) ? 1 : 0;
        break;
    }
  }
  return values;
}

}  // namespace census
