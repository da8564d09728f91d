// The generator of shared inputs. It uses integers and one division, so it gives the same bits on
// every machine. docs/reference/method.md has it in NumPy.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace census {

enum class Kind : uint8_t { kFloat = 0, kInt = 1, kBool = 2 };

// Returns nothing for a dtype that arrays can't have.
std::optional<Kind> KindOf(std::string_view dtype);
std::string_view NameOf(Kind kind);

// Value `index` of an endless, about standard normal sequence.
double FloatAt(uint64_t stream, uint64_t index);
// Writes the values from `first` on, times `scale`.
void WriteFloats(uint64_t stream, uint64_t first, double scale, std::span<double> values);

// A stream of its own for each name.
uint64_t StreamOf(std::string_view name);

// The values of an array, in row-major order. Variant 0 is the shared input; others are unrelated.
std::vector<double> SharedInput(std::span<const int> shape, Kind kind, int variant = 0);

}  // namespace census
