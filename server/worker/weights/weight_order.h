#pragma once

#include <cstdint>
#include <vector>

#include "server/worker/tensors/dataflow.h"

namespace census {

// How a call uses one weight.
struct WeightUse {
  // Its index among the instance's weights.
  int parameter = 0;
  // It is multiplied as a matrix, whatever its shape.
  bool is_contracted = false;
  // The axis that is summed over, unless that is the last, as in nn.Linear.
  int contracted_axis = -1;
  // It is only added.
  bool is_bias = false;
};

// The parameters that the outputs depend on, in an order that follows from the computation and not
// from how it is written. docs/reference/families.md gives the rules. Requires a graph that has
// returned.
std::vector<WeightUse> OrderWeights(const Dataflow& graph, std::span<const at::Tensor> parameters);

}  // namespace census
