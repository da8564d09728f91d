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

struct CallContext {
  // The call's first.
  at::Tensor input;
  // The graph's weights after so many are buffers.
  int parameter_count = 0;
  // The number of heads was the code's choice.
  bool tells_heads = true;
};

// Requires a graph that has a trace, and has returned.
Steps StepsOf(const Dataflow& graph, const CallContext& context);

}  // namespace census
