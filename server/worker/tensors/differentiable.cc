#include "server/worker/tensors/differentiable.h"

#include <torch/csrc/autograd/variable.h>

namespace census {
namespace {

// With the statistics that it is given.
at::Tensor BatchNorm(std::span<const c10::IValue> arguments) {
  const at::Tensor& input = arguments[0].toTensor();
  const auto along_channels = [&](int index, double absent) {
    std::vector<int64_t> shape(input.dim() - 1, 1);
    shape.front() = -1;
    const bool is_given = arguments[index].isTensor() && arguments[index].toTensor().defined();
    return is_given ? arguments[index].toTensor().reshape(shape) : input.new_full({}, absent);
  };
  return input.sub(along_channels(3, 0))
      .div(along_channels(4, 1).add(arguments[7].toDouble()).sqrt())
      .mul(along_channels(1, 1))
      .add(along_channels(2, 0));
}

}  // namespace

bool StandsInForGradients(const c10::FunctionSchema& schema, std::vector<c10::IValue>& stack) {
  if (schema.name() == "aten::detach") {
    stack.back() = stack.back().toTensor().alias();
    return true;
  }
  const auto arguments = std::span(stack).last(schema.arguments().size());
  if (schema.name() == "aten::batch_norm" && !arguments[5].toBool()) {
    at::Tensor result = BatchNorm(arguments);
    stack.resize(stack.size() - arguments.size());
    stack.emplace_back(std::move(result));
    return true;
  }
  return schema.name() == "aten::detach_";
}

void AllowWritesToViews(std::span<c10::IValue> results) {
  for (c10::IValue& result : results) {
    if (!result.isTensorList()) continue;
    std::vector<at::Tensor> parts = result.toTensorVector();
    for (at::Tensor& part : parts) {
      auto* view = torch::autograd::impl::get_view_autograd_meta(part);
      if (view == nullptr || !view->has_bw_view()) continue;
      view->set_creation_meta(torch::autograd::CreationMeta::DEFAULT);
      // It must also be the only output of the operation that made it.
      part = part.alias();
    }
    result = std::move(parts);
  }
}

}  // namespace census
