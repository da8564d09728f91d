// Between tensors and the plain arrays of the protocol.

#pragma once

#include <span>
#include <vector>

#include "server/worker/formats/subject.h"

namespace census {

// The shared input for a valid array; for a `variant` above 0, another array like it.
at::Tensor MakeInput(const v1::Array& array, int variant = 0);

// Each of the call's arrays, as its own copy of the shared input.
std::vector<at::Tensor> SharedInputs(const v1::Arguments& arguments);

// An array of its own for each of the call's, with the floats in float64 and scaled. With
// `swaps_axes`, each as WithAxesSwapped.
std::vector<at::Tensor> ProbeInputs(const v1::Arguments& arguments, double scale,
                                    bool swaps_axes = false);

// With the batch and the sequence swapped, if it has both and a width.
at::Tensor WithAxesSwapped(const at::Tensor& array);

// Dense, contiguous, on the CPU and in float64. A complex tensor gains a last axis of 2.
at::Tensor Widen(const at::Tensor& tensor);

// Requires a widened tensor, which must outlive the span.
std::span<const double> ValuesOf(const at::Tensor& wide);

// As arrays name it, such as "float32".
std::string DtypeName(const at::Tensor& tensor);

// Throws Refusal if there is too much of it.
wire::RawOutput ToRaw(const Returned& returned);

// A cluster's digest leaves out the arrays that objects hold, unless there are no others.
Returned AsDigested(const Returned& returned);

}  // namespace census
