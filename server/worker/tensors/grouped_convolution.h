// In float64, torch convolves one group after another, which takes most of a probe's time wherever
// each channel is a group. This takes them all in one product.

#pragma once

#include <vector>

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

namespace census {

// If the call on the stack is such a convolution, replaces it by its result, and returns true. What
// torch would refuse is left to torch.
bool ConvolvesGroupsAtOnce(const c10::FunctionSchema& schema, std::vector<c10::IValue>& stack);

}  // namespace census
