// From a call's operations to the steps that a reader would name: "a linear layer", "softmax".

#pragma once

#include <span>
#include <vector>

#include "server/worker/tensors/dataflow.h"

namespace census {

struct Steps {
  // Those that lead to the first output, as in Portrait.
  std::vector<v1::Portrait::Step> steps;
  int projected_inputs = 0;
  // A sum has terms that have been through different numbers of matrices.
  bool adds_across_layers = false;
};

// Requires a graph that has a trace, and has returned.
Steps StepsOf(const Dataflow& graph, std::span<const at::Tensor> inputs);

}  // namespace census
