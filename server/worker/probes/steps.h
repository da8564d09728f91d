// From a call's operations to the steps that a reader would name: "a linear layer", "softmax".

#pragma once

#include <vector>

#include "server/worker/tensors/dataflow.h"

namespace census {

struct Steps {
  // Those that lead to the first output, as in Portrait.
  std::vector<v1::Portrait::Step> steps;
  int projected_inputs = 0;
  // An input is added to what a matrix has made of it.
  bool has_residual = false;
};

// Requires a graph that has a trace, and has returned. `input` is the call's first. Without
// `tells_heads`, the number of heads was not the code's choice.
Steps StepsOf(const Dataflow& graph, const at::Tensor& input, bool tells_heads);

}  // namespace census
