// Builds and calls a subject in float64 with canonical weights. Methods throw Refusal.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/worker/formats/subject.h"
#include "server/worker/tensors/dataflow.h"
#include "server/worker/tensors/device.h"
#include "server/worker/weights/weight_finder.h"

namespace census {

using Arrays = std::vector<at::Tensor>;

// A gap that is far below this is noise, even where the values are too.
inline constexpr double kLeastScale = 1e-3;

// Everything that one call depends on.
struct Setup {
  v1::Arguments arguments;
  Arrays inputs;
  Mode mode;
  WeightChoice weights;
  // For weights by function: the call whose roles they follow, if that is not this one.
  std::optional<v1::Arguments> roles_from;
  // The code is given its inputs, and returns its outputs, as WithAxesSwapped.
  bool swaps_axes = false;
  uint64_t construction_seed = 0;
  uint64_t call_seed = 0;
  // CheckState has found that further calls give what the first gives.
  bool is_repeatable = false;
};

// What came of one call.
struct Observation {
  // Its arrays are widened copies.
  Returned returned;
  // The inputs as the call left them.
  Arrays inputs;
  bool drew_random_numbers = false;
};

// What is known of a subject without calling it.
struct Nature {
  bool is_archive = false;
  // As in Subject and in Implementation.
  bool is_fixed_in_training = false;
  bool is_sequence_first = false;
};

class ProbeRunner {
 public:
  // Finds the order of the weights. Requires complete arguments.
  ProbeRunner(Subject& subject, const Device& device, const v1::Arguments& arguments,
              Nature nature);

  // With an array of its own for each argument, the floats among them scaled.
  static Setup SetupFor(const v1::Arguments& arguments, double scale = 1);

  // Returns what a new instance does. A call that returns no array is refused. The last instance
  // counts as new if it has the same weights, and its calls have left it as it was.
  Observation Run(const Setup& setup);
  // The same on one that is truly new, since state can also hide outside an instance.
  Observation RunAfresh(const Setup& setup);
  // On the last instance again, whose constructor and weights must be those of `setup`.
  Observation RunAgain(const Setup& setup);
  // Tries each in turn. Throws the first refusal if none runs.
  std::pair<Setup, Observation> RunFirstAccepted(const std::vector<Setup>& setups);

  // Whether it runs on inputs whose values can't be read by any means, as `numpy()` would.
  bool RunsOnShapesAlone(const Setup& setup);

  // Returns the operations of the call, with their trace, on a new instance.
  Dataflow Trace(const Setup& setup);

  // Null unless the setup gets its weights by function.
  const Colouring* ColouringFor(const Setup& setup);
  const WeightOrder& OrderFor(const Setup& setup) { return finder_.OrderFor(setup.arguments); }
  int64_t CostOf(const v1::Arguments& arguments) { return finder_.CostOf(arguments); }
  // Those of the last instance. Requires the setup that it was made for.
  std::vector<NamedTensor> Weights(const Setup& setup) {
    return WeightsOf(*instance_, OrderFor(setup));
  }
  const Nature& nature() const { return nature_; }
  bool met_rounded_values() const { return met_rounded_values_; }

 private:
  // All that an instance with its weights depends on.
  struct Origin {
    std::string constructor;
    Mode mode;
    uint64_t seed = 0;
    WeightChoice weights;
    const WeightOrder* order = nullptr;
    const Colouring* colouring = nullptr;

    bool operator==(const Origin&) const = default;
  };

  void Prepare(const Setup& setup);
  Returned Call(const Device& device, const Setup& setup, const Arrays& inputs,
                Observer* observer = nullptr);

  Subject& subject_;
  const Device device_;
  const Nature nature_;
  WeightFinder finder_;
  std::unique_ptr<Instance> instance_;
  std::optional<Origin> origin_;
  // By seed, the generators' state if nothing is drawn from them.
  std::map<uint64_t, std::string> undrawn_states_;
  bool met_rounded_values_ = false;
};

// Other values of the same kind and scale. Each variant has its own.
at::Tensor Unrelated(const at::Tensor& input, double scale, int variant);

// The largest gap beyond rounding noise, or zero. Infinite where shapes or NaNs don't match.
double Gap(const at::Tensor& a, const at::Tensor& b, double least_scale = kLeastScale);
double Gap(const Observation& a, const Observation& b);

}  // namespace census
