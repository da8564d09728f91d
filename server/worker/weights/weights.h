// Canonical weights: the same numbers for the same computation, whatever its own initialisation.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/worker/formats/subject.h"
#include "server/worker/weights/colouring.h"
#include "server/worker/weights/weight_order.h"

namespace census {

// Which tensors of an instance are its weights, and how a call uses them. It holds for all
// instances with the same constructor arguments. Its functions throw Refusal for any other.
struct WeightOrder {
  // A saved buffer that the constructor doesn't compute, such as a running mean.
  struct State {
    std::string name;
    bool is_positive = false;
  };
  // They follow the parameters in WeightsOf.
  std::vector<State> state;
  std::vector<WeightUse> uses;
};

struct WeightChoice {
  enum class Rule : uint8_t {
    // Dealt out from two streams, in the order in which the data reaches them.
    kByOrder,
    // By their colours. As kByOrder where there are none.
    kByFunction,
    kByName,
    // Matrices by order, biases of 0 and gains of 1, so that like computations give like values.
    kPlain,
    // One value for all, and 1 for state that must be positive.
    kUniform,
  };
  Rule rule = Rule::kByOrder;
  // Biases take no numbers then, as if they weren't there.
  bool zero_biases = false;
  // On the parameters that are in the order.
  double factor = 1;
  // Added to the parameters that are not in the order, to see whether they matter after all.
  double shift_of_others = 0;

  bool operator==(const WeightChoice&) const = default;
};

// Its parameters, each once, and then its state.
std::vector<NamedTensor> WeightsOf(Instance& instance, const WeightOrder& order);
std::vector<at::Tensor> TensorsOf(std::span<const NamedTensor> weights);

// Whether it is a vector that is only added.
bool IsBias(const NamedTensor& weight, const WeightUse& use);

// Gives every parameter the same numbers, so that only the computation tells them apart. The uses
// that `order` lists orient them. This and the next leave all float weights in float64.
void FillAlike(std::span<const NamedTensor> weights, const WeightOrder& order);

// `colouring` is for the rule kByFunction, and may be null.
void Fill(std::span<const NamedTensor> weights, const WeightOrder& order,
          const WeightChoice& choice, const Colouring* colouring = nullptr);

// The tensors that a colouring is about. Its weights are their values, one tensor after another.
std::vector<NamedTensor> InUse(std::span<const NamedTensor> weights, const WeightOrder& order);
std::vector<Colouring::Kind> KindsOf(std::span<const NamedTensor> weights, const WeightOrder& order,
                                     bool zero_biases);
// Writes such values into the tensors of InUse.
void Overwrite(std::span<const NamedTensor> in_use, std::span<const double> values);

// For tensors in the shapes of the weights, returns their values in an order that is the same for
// any two instances that Fill gives the same function.
at::Tensor InOrder(std::span<const NamedTensor> like_weights, const WeightOrder& order,
                   const Colouring* colouring);

}  // namespace census
