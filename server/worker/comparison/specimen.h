// One instance of a planned probe, with its weights, and the calls on it.

#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/worker/formats/subject.h"
#include "server/worker/tensors/interceptor.h"
#include "server/worker/weights/checkpoint.h"
#include "server/worker/weights/weights.h"

namespace census {

// All that the instances of one planned probe are made from.
struct Recipe {
  v1::PlannedProbe probe;
  // At least one.
  std::vector<v1::Invocation> calls;
  // An archive is only loaded, and can't be while promoted.
  bool is_archive = false;
  Checkpoint checkpoint;
  // The instance holds its entries under other names, or with other values.
  bool is_converted = false;
  // If set, it gets canonical weights, and `checkpoint` is the instance's own.
  const WeightOrder* order = nullptr;
  const Colouring* colouring = nullptr;
  WeightChoice::Rule rule = WeightChoice::Rule::kByOrder;
};

// Shows how much of a result is owed to rounding.
enum class Disturbance : uint8_t {
  kNone,
  // Moves every weight and input by a few units in its last place.
  kNudge,
  // Rounds those, and the result of every operation, to the nearest float32.
  kFloat32,
};

// Methods throw Refusal.
class Specimen {
 public:
  struct Options {
    Mode mode;
    // Anything but float64 requires a subject that has not been promoted, and float64 one that has.
    v1::Precision precision = v1::PRECISION_UNSPECIFIED;
    Disturbance disturbance = Disturbance::kNone;
  };
  // What one round of the probe's calls returned.
  struct Round {
    std::string form;
    std::vector<NamedTensor> outputs;
    bool drew_random_numbers = false;
    // As in v1::Showing.
    std::vector<int> changed_inputs;
  };

  // Constructs it, and leaves it its own weights. `recipe` must outlive it.
  Specimen(Subject& subject, const Recipe& recipe, Options options, uint64_t seed = 0);

  std::vector<NamedTensor> Saved() { return instance_->Saved(); }
  // Before Load: its own weights, under the names that the recipe's checkpoint has for them.
  std::vector<NamedTensor> InitialState();
  void LeaveTraining() { instance_->LeaveTraining(); }
  // Gives it the recipe's weights. Returns why they don't load, or "".
  std::string Load();
  // After Load: why the class refused its weights, if they had to be copied in instead.
  const std::string& refusal_to_load() const { return refusal_to_load_; }
  // After Load: whether a hook has renamed or changed any of the checkpoint's entries.
  bool HasConverted() const;

  // Makes the calls, each `round` on inputs of its own. `observe` is given the last call's inputs,
  // and may return what is to see that call's operations.
  using Observe = absl::FunctionRef<Observer*(Instance&, std::span<const at::Tensor>)>;
  Round Call(int round, uint64_t seed, std::optional<Observe> observe = std::nullopt);

  // Returns the gradients of a weighted sum of the outputs, by the inputs so far and the
  // parameters. One that doesn't reach the outputs is zero.
  std::vector<NamedTensor> Gradients(std::span<const NamedTensor> outputs);
  // Returns the saved tensors that have changed since Load.
  std::vector<NamedTensor> ChangedState();

 private:
  at::Tensor Input(v1::Array array, int variant) const;
  std::vector<at::Tensor> InputsOf(const v1::Invocation& call, int turn,
                                   const std::string& of_call);
  at::Tensor Adjusted(const at::Tensor& values) const;
  void LoadCanonical();
  // Null unless it is to round.
  Observer* Rounder() const;

  Subject& subject_;
  const Recipe& recipe_;
  const Options options_;
  std::unique_ptr<Instance> instance_;
  std::vector<NamedTensor> inputs_;
  std::vector<NamedTensor> loaded_;
  std::string refusal_to_load_;
};

}  // namespace census
