#include "server/worker/probes/saved_weights.h"

#include <cmath>

#include "server/core/battery.h"
#include "server/core/shared_input.h"
#include "server/worker/probes/probe_runner.h"
#include "server/worker/tensors/interceptor.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// The mean, the mean magnitude, the root mean square, and a sum in which each value's position
// counts.
wire::RawOutput MomentsOf(const std::vector<at::Tensor>& parameters) {
  long double sum = 0;
  long double magnitudes = 0;
  long double squares = 0;
  long double weighted = 0;
  int64_t count = 0;
  for (const at::Tensor& parameter : parameters) {
    const at::Tensor wide = Widen(parameter);
    count += wide.numel();
    for (uint64_t position = 0; const double value : ValuesOf(wide)) {
      weighted += value * FloatAt(battery::kSketchStream, position++);
      sum += value;
      magnitudes += std::abs(value);
      squares += value * value;
    }
  }
  const auto mean = [&](long double total) {
    return count == 0 ? 0 : static_cast<double>(total / count);
  };
  wire::RawOutput output;
  output.set_structure("*");
  wire::RawArray& array = *output.add_arrays();
  array.add_shape(4);
  for (const double moment :
       {mean(sum), mean(magnitudes), std::sqrt(mean(squares)), mean(weighted) * std::sqrt(count)})
    array.add_values(moment);
  return output;
}

void Add(const Probe& probe, wire::RawOutput output, wire::Probing& report) {
  wire::ProbeResult& result = *report.add_saved();
  result.set_name(probe.name);
  *result.mutable_output() = std::move(output);
}

}  // namespace

void TakeSavedWeights(Subject& archive, const Device& device, const v1::Arguments& arguments,
                      wire::Probing& report) {
  const std::unique_ptr<Instance> instance = archive.Construct(arguments, {});
  Add(probes::kSavedMoments, MomentsOf(instance->Parameters()), report);
  const Setup setup = ProbeRunner::SetupFor(arguments);
  archive.Seed(battery::kSeed);
  device.Seed(battery::kSeed);
  Returned returned;
  {
    const Promotion promotion;
    returned = device.Call(*instance, arguments, setup.inputs);
  }
  Add(probes::kSavedWeights, ToRaw(returned), report);
}

}  // namespace census
