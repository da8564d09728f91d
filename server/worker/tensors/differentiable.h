// What it takes for autograd to follow a call that was not written for it.

#pragma once

#include <span>
#include <vector>

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

namespace census {

// Takes the place of an operation that would stop a gradient: a detach, or a batch norm, which has
// none for its statistics. Returns false, and leaves the stack alone, for any other.
bool StandsInForGradients(const c10::FunctionSchema& schema, std::vector<c10::IValue>& stack);

// Autograd refuses writes to the parts that `chunk` and its kin return, though it can follow them.
void AllowWritesToViews(std::span<c10::IValue> results);

}  // namespace census
