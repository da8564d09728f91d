// Builds and calls a subject in float64 with canonical weights. Methods throw Refusal.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/worker/formats/subject.h"
#include "server/worker/tensors/device.h"
#include "server/worker/weights/weights.h"

namespace census {

using Arrays = std::vector<at::Tensor>;

// Everything that one call depends on.
struct Setup {
  v1::Arguments arguments;
  Arrays inputs;
  Mode mode;
  WeightChoice weights;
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
struct Traits {
  bool is_archive = false;
  // As in Subject and in Implementation.
  bool is_fixed_in_training = false;
  bool is_sequence_first = false;
};

class ProbeRunner {
 public:
  // Finds the order of the weights. Requires complete arguments.
  ProbeRunner(Subject& subject, const Device& device, const v1::Arguments& arguments,
              Traits traits);

  // With an array of its own for each argument, the floats among them scaled.
  static Setup SetupFor(const v1::Arguments& arguments, double scale = 1);

  // Returns what a new instance does. A call that returns no array is refused.
  Observation Run(const Setup& setup);
  // On the last instance again, whose constructor and weights must be those of `setup`.
  Observation RunAgain(const Setup& setup);
  // Tries each in turn. Throws the first refusal if none runs.
  std::pair<Setup, Observation> RunFirstAccepted(const std::vector<Setup>& setups);

  // Returns the operations of the call, on a new instance.
  wire::Trace Trace(const Setup& setup);

  // Returns the order of the weights under these constructor arguments.
  const std::vector<WeightUse>& OrderFor(const v1::Arguments& arguments);
  std::vector<Repacking> OtherPackings() const { return repackings_; }
  const Traits& traits() const { return traits_; }
  bool met_rounded_values() const { return met_rounded_values_; }

 private:
  std::vector<WeightUse> FindOrder(const v1::Arguments& arguments,
                                   std::span<const WeightUse> orientations = {});
  void Construct(const v1::Arguments& arguments, Mode mode, uint64_t seed);
  void Prepare(const Setup& setup);
  // A call that is observed stays on the CPU, so that the order of weights is the same everywhere.
  Returned Call(const Setup& setup, const Arrays& inputs, Observer* observer);

  Subject& subject_;
  const Device device_;
  const Traits traits_;
  std::unique_ptr<Instance> instance_;
  // By constructor arguments, and which arrays the call takes.
  std::map<std::string, std::vector<WeightUse>> orders_;
  // By seed, the generators' state if nothing is drawn from them.
  std::map<uint64_t, std::string> undrawn_states_;
  std::vector<Repacking> repackings_;
  bool met_rounded_values_ = false;
};

// The largest gap beyond rounding noise, or zero. Infinite where shapes or NaNs don't match.
double Gap(const at::Tensor& a, const at::Tensor& b);
double Gap(const Observation& a, const Observation& b);

// The name of the argument that each of the call's arrays belongs to.
std::vector<std::string> ArrayNames(const v1::Arguments& arguments);

}  // namespace census
