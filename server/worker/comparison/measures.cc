#include "server/worker/comparison/measures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "server/core/battery.h"
#include "server/core/shared_input.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr int64_t kMostValues = 8192;
// The statistics that Distribution::Add lists first.
constexpr size_t kWithoutStructure = 5;
// Of a matrix, so many vectors are tested for being orthogonal. A smaller overlap is rounding.
constexpr int64_t kMostVectors = 8;
constexpr double kLeastOverlap = 1e-10;
// In a result that is nearly zero, an error is measured against this much for each value.
constexpr double kLeastMagnitude = 1e-2;
constexpr double kNearlyInfinite = 1e300;
constexpr double kLogOfInfinity = 1000;
constexpr double kMaskedScore = -1e8;
constexpr double kHighestScore = 1e4;

double Finite(double value) { return std::isfinite(value) ? value : 0; }

// Returns the largest magnitude. An infinity, or a mask's stand-in for one, would swamp the
// tolerance, so it is first replaced by a value of the others' size that follows its logarithm.
double Tame(std::span<double> values) {
  double highest = 0;
  for (const double value : values) highest = std::max(highest, Finite(value));
  const auto is_extreme = [&](double value) {
    return std::abs(value) > kNearlyInfinite || (value < kMaskedScore && highest < kHighestScore);
  };
  double scale = 0;
  for (const double value : values) {
    if (!is_extreme(value)) scale = std::max(scale, Finite(std::abs(value)));
  }
  for (double& value : values) {
    if (!is_extreme(value)) continue;
    if (scale == 0) scale = 1;
    value = std::copysign(scale * std::min(std::log(std::abs(value)) / kLogOfInfinity, 1.0), value);
  }
  return scale;
}

// The mean squared cosine between a matrix's first rows, or its columns if those are fewer.
double Overlap(const at::Tensor& wide) {
  if (wide.dim() < 2) return 0;
  const at::Tensor matrix = wide.flatten(1).nan_to_num(0, 0, 0);
  const at::Tensor vectors =
      (matrix.size(0) > matrix.size(1) ? matrix.t() : matrix).slice(0, 0, kMostVectors);
  const at::Tensor units = vectors.div(vectors.square().sum(1, /*keepdim=*/true).sqrt());
  const double overlap = Finite(units.mm(units.t()).triu(1).square().mean().item<double>());
  return overlap < kLeastOverlap ? 0 : overlap;
}

}  // namespace

v1::Reading ReadingOf(const NamedTensor& array, bool with_values) {
  const at::Tensor wide = Widen(array.tensor);
  std::vector<double> values(ValuesOf(wide).begin(), ValuesOf(wide).end());
  v1::Reading reading;
  reading.set_label(array.name);
  for (const int64_t size : wide.sizes()) reading.add_shape(static_cast<int>(size));
  reading.set_scale(Tame(values));
  const double unit = reading.scale() > 0 ? reading.scale() : 1;
  std::array<double, 2> sums = {};
  for (uint64_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i])) reading.set_non_finite(reading.non_finite() + 1);
    sums[0] += FloatAt(battery::kSumStream, i) * Finite(values[i] / unit);
    sums[1] += FloatAt(battery::kSumStream + 1, i) * Finite(values[i] / unit);
  }
  for (const double sum : sums)
    reading.add_sums(sum / std::sqrt(std::max<size_t>(values.size(), 1)) * unit);
  if (with_values && wide.numel() <= kMostValues)
    reading.mutable_values()->Add(values.begin(), values.end());
  return reading;
}

double Drift(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes()) return 0;
  const at::Tensor wide_a = Widen(a);
  const at::Tensor wide_b = Widen(b);
  const std::span xs = ValuesOf(wide_a);
  return std::transform_reduce(
      xs.begin(), xs.end(), ValuesOf(wide_b).begin(), 0.0,
      [](double x, double y) { return std::max(x, y); },
      [](double x, double y) { return Finite(std::abs(x - y)); });
}

double RelativeError(std::span<const NamedTensor> rounded, std::span<const NamedTensor> exact,
                     double largest) {
  double worst = 0;
  for (size_t k = 0; k < std::min(rounded.size(), exact.size()); ++k) {
    // Indices flip on near ties, whatever the precision of the code.
    if (!exact[k].tensor.is_floating_point() ||
        rounded[k].tensor.sizes() != exact[k].tensor.sizes())
      continue;
    const at::Tensor wide_rounded = Widen(rounded[k].tensor);
    const at::Tensor wide_exact = Widen(exact[k].tensor);
    double gaps = 0;
    double squares = 0;
    for (size_t i = 0; const double value : ValuesOf(wide_exact)) {
      const double own = ValuesOf(wide_rounded)[i++];
      if (std::isnan(value) || std::abs(value) > largest) continue;
      if (!std::isfinite(own)) return std::numeric_limits<double>::infinity();
      gaps += (own - value) * (own - value);
      squares += (value * value) + (kLeastMagnitude * kLeastMagnitude);
    }
    if (squares > 0) worst = std::max(worst, std::sqrt(gaps / squares));
  }
  return worst;
}

double Overflow(std::span<const NamedTensor> arrays) {
  const auto is_finite = [](const NamedTensor& array) {
    return Widen(array.tensor).isfinite().all().item<bool>();
  };
  return std::ranges::all_of(arrays, is_finite) ? 0 : std::numeric_limits<double>::infinity();
}

void Distribution::Add(const at::Tensor& first, const at::Tensor& second) {
  if (first.sizes() != second.sizes() || first.numel() == 0) return;
  const at::Tensor wide_first = Widen(first);
  const at::Tensor wide_second = Widen(second);
  const std::span xs = ValuesOf(wide_first);
  const std::span ys = ValuesOf(wide_second);
  const size_t row = wide_first.dim() > 0 ? wide_first.size(-1) : 1;
  const auto gap_at = [&](size_t i) { return Finite(xs[i % xs.size()] - ys[i % xs.size()]); };
  std::array<double, 9> sums = {};
  // The squared gaps of each item of the batch.
  std::vector<double> items(wide_first.dim() > 0 ? wide_first.size(0) : 1);
  for (size_t i = 0; i < xs.size(); ++i) {
    const double level = Finite(xs[i] + ys[i]) / 2;
    const double gap = gap_at(i);
    const std::array<double, 9> terms = {level,
                                         Finite(xs[i] * ys[i]),
                                         gap * gap,
                                         std::abs(gap),
                                         level * FloatAt(battery::kSumStream, i),
                                         gap * gap * FloatAt(battery::kSumStream, i),
                                         xs[i] == 0 ? 1.0 : 0.0,
                                         std::abs(gap * gap_at(i + 1)),
                                         std::abs(gap * gap_at(i + row))};
    std::ranges::transform(sums, terms, sums.begin(), std::plus());
    varies_ |= gap != 0;
    items[i * items.size() / xs.size()] += gap * gap;
  }
  samples_.resize(sums.size() + 3);
  samples_.front().push_back(Overlap(wide_first) + Overlap(wide_second));
  // How often an item comes out the same shows how many draws it depends on, however small each
  // one's effect.
  samples_[sums.size() + 1].push_back(static_cast<double>(std::ranges::count(items, 0.0)) /
                                      static_cast<double>(items.size()));
  samples_.back().push_back(Finite(1 - (std::ranges::min(items) / std::ranges::max(items))));
  for (size_t k = 0; k < sums.size(); ++k)
    samples_[k + 1].push_back(sums.at(k) / static_cast<double>(xs.size()));
}

void Distribution::Describe(bool structure, v1::Reading& reading) const {
  if (!varies_) return;
  for (const auto& values :
       std::span(samples_).first(structure ? samples_.size() : kWithoutStructure)) {
    const auto count = static_cast<double>(values.size());
    const double mean = std::reduce(values.begin(), values.end()) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    v1::Statistic& statistic = *reading.add_statistics();
    statistic.set_mean(mean);
    statistic.set_standard_error(std::sqrt(squares / count / std::max(count - 1, 1.0)));
  }
}

}  // namespace census
