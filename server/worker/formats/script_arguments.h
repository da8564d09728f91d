// The arguments of a TorchScript `forward`, from its schema. All of these throw Refusal.

#pragma once

#include <span>
#include <vector>

#include <ATen/core/function_schema.h>
#include <absl/functional/function_ref.h>

#include "server/worker/formats/subject.h"

namespace census {

// Tries the standard shapes, then sizes that the parameters and the errors name. `attempt` throws
// Refusal for arguments that don't run.
v1::Arguments FitScript(const c10::FunctionSchema& schema, std::span<const at::Tensor> parameters,
                        const v1::Arguments& declared,
                        absl::FunctionRef<void(const v1::Arguments&)> attempt);

// In the schema's order, with its defaults.
v1::Arguments CompleteScript(const c10::FunctionSchema& schema, const v1::Arguments& arguments);

// The values to call with. Requires complete arguments.
std::vector<c10::IValue> BindScript(const c10::FunctionSchema& schema,
                                    const v1::Arguments& arguments,
                                    std::span<const at::Tensor> arrays);

}  // namespace census
