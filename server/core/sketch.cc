#include "server/core/sketch.h"

#include <algorithm>
#include <cmath>

#include "proto/support/probes.h"
#include "server/core/battery.h"
#include "server/core/shared_input.h"

namespace census {
namespace {

constexpr int kValues = 8;
constexpr int kSums = 2;
// An output that is all rounding noise must not be held to its own size.
constexpr double kLeastScale = 1e-3;

double Term(double value, double scale) {
  if (std::isfinite(value)) return value / scale;
  return std::isnan(value) ? 3 : std::copysign(2, value);
}

v1::ArraySketch SketchOf(const wire::RawArray& array) {
  v1::ArraySketch sketch;
  *sketch.mutable_shape() = array.shape();
  double scale = kLeastScale;
  for (const double value : array.values()) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  sketch.set_scale(scale);
  const int size = array.values_size();
  const int count = std::min(kValues, size);
  for (int i = 0; i < count; ++i)
    sketch.add_values(array.values(i * (size - 1) / std::max(count - 1, 1)));
  for (int row = 0; row < kSums && size > count; ++row) {
    double sum = 0;
    for (int i = 0; i < size; ++i)
      sum += FloatAt(battery::kSketchStream + row, i) * Term(array.values(i), scale);
    sketch.add_sums(sum / std::sqrt(size));
  }
  return sketch;
}

v1::Sketch SketchOf(const Probe& probe, const wire::RawOutput& output) {
  v1::Sketch sketch;
  sketch.set_probe(probe.name);
  sketch.set_tolerance(probe.tolerance);
  for (const wire::RawArray& array : output.arrays()) *sketch.add_arrays() = SketchOf(array);
  return sketch;
}

}  // namespace

std::vector<v1::Sketch> Sketches(const wire::Probing& probing, const wire::RawOutput& output,
                                 bool is_archive) {
  std::vector<v1::Sketch> sketches;
  for (const wire::ProbeResult& result : probing.probes()) {
    sketches.push_back(SketchOf(probes::Named(result.name()), result.output()));
    if (probing.inexact()) sketches.back().set_tolerance(probes::kSavedWeights.tolerance);
  }
  for (const wire::ProbeResult& result : probing.saved())
    sketches.push_back(SketchOf(probes::Named(result.name()), result.output()));
  const std::string_view needed = (is_archive ? probes::kSavedWeights : probes::kUnit).name;
  if (std::ranges::none_of(sketches, [&](const v1::Sketch& sketch) {
        return sketch.probe() == needed && !sketch.arrays().empty();
      })) {
    sketches.push_back(SketchOf(probes::kFloat32, output));
  }
  return sketches;
}

}  // namespace census
