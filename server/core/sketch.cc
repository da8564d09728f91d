#include "server/core/sketch.h"

#include <algorithm>
#include <cmath>

#include "server/core/battery.h"
#include "server/core/families.h"
#include "server/core/shared_input.h"

namespace census {
namespace {

constexpr int kValues = 8;
constexpr int kSums = 2;
// An output that is all rounding noise must not be held to its own size.
constexpr double kLeastScale = 1e-3;

constexpr double kFloat64Tolerance = 1e-9;
// An archive that is made again on another CPU may differ in the last bit of its float32 values.
constexpr double kSavedTolerance = 1e-5;
constexpr double kSavedMomentsTolerance = 1e-6;
constexpr double kFloat32Tolerance = 1e-4;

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

v1::Sketch SketchOf(std::string_view name, const wire::RawOutput& output, double tolerance) {
  v1::Sketch sketch;
  sketch.set_probe(name);
  sketch.set_tolerance(tolerance);
  for (const wire::RawArray& array : output.arrays()) *sketch.add_arrays() = SketchOf(array);
  return sketch;
}

}  // namespace

std::vector<v1::Sketch> Sketches(const wire::Probing& probing, const wire::RawOutput& output,
                                 bool is_archive) {
  std::vector<v1::Sketch> sketches;
  for (const wire::ProbeResult& probe : probing.probes()) {
    sketches.push_back(SketchOf(probe.name(), probe.output(),
                                probing.inexact() ? kSavedTolerance : kFloat64Tolerance));
  }
  for (const wire::ProbeResult& probe : probing.saved()) {
    sketches.push_back(
        SketchOf(probe.name(), probe.output(),
                 probe.name() == kSavedMoments ? kSavedMomentsTolerance : kSavedTolerance));
  }
  const std::string_view needed = is_archive ? kSavedWeights : battery::kCoreProbes[0].name;
  if (std::ranges::none_of(sketches, [&](const v1::Sketch& sketch) {
        return sketch.probe() == needed && !sketch.arrays().empty();
      })) {
    sketches.push_back(SketchOf("float32", output, kFloat32Tolerance));
  }
  return sketches;
}

}  // namespace census
