#include "server/worker/probes/saved_weights.h"

#include <cmath>

#include "server/core/battery.h"
#include "server/core/families.h"
#include "server/worker/probes/bench.h"
#include "server/worker/probes/interceptor.h"
#include "server/worker/tensors.h"

namespace census {
namespace {

// The mean, the mean magnitude and the root mean square.
wire::RawOutput MomentsOf(const std::vector<at::Tensor>& parameters) {
  long double sum = 0;
  long double magnitudes = 0;
  long double squares = 0;
  int64_t count = 0;
  for (const at::Tensor& parameter : parameters) {
    const at::Tensor wide = Widen(parameter);
    count += wide.numel();
    for (const double value : ValuesOf(wide)) {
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
  array.add_shape(3);
  for (const double moment : {mean(sum), mean(magnitudes), std::sqrt(mean(squares))})
    array.add_values(moment);
  return output;
}

void Add(std::string_view name, wire::RawOutput output, wire::Probing& report) {
  wire::ProbeResult& result = *report.add_saved();
  result.set_name(name);
  *result.mutable_output() = std::move(output);
}

}  // namespace

void TakeSavedWeights(Subject& archive, const Device& device, const v1::Arguments& arguments,
                      wire::Probing& report) {
  const std::unique_ptr<Instance> instance = archive.Construct(arguments);
  Add(kSavedMoments, MomentsOf(instance->Parameters()), report);
  const Setup setup = Bench::SetupFor(arguments);
  archive.Seed(battery::kSeed);
  device.Seed(battery::kSeed);
  Returned returned;
  {
    const Promotion promotion;
    returned = device.Call(*instance, arguments, setup.inputs);
  }
  Add(kSavedWeights, ToRaw(returned), report);
}

}  // namespace census
