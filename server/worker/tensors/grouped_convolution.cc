#include "server/worker/tensors/grouped_convolution.h"

#include <algorithm>
#include <span>

#include <ATen/ops/im2col.h>

namespace census {
namespace {

constexpr int64_t kLeastGroups = 4;
// The windows of all groups are in memory at once, and so is a copy of the weights for each item.
// With more of either, the loop's own cost is nothing.
constexpr int64_t kMostProductValues = int64_t{1} << 22U;

bool IsPlainOfRank(const at::Tensor& tensor, int64_t rank) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() && tensor.is_cpu() &&
         tensor.scalar_type() == at::kDouble && tensor.dim() == rank && tensor.numel() > 0;
}

// The arguments of aten::convolution.
struct Convolution {
  explicit Convolution(std::span<const c10::IValue> arguments)
      : input(arguments[0].toTensor()),
        weight(arguments[1].toTensor()),
        bias(arguments[2].isTensor() ? arguments[2].toTensor() : at::Tensor()),
        stride(arguments[3].toIntVector()),
        padding(arguments[4].toIntVector()),
        dilation(arguments[5].toIntVector()),
        is_transposed(arguments[6].toBool()),
        groups(arguments[8].toInt()) {}

  // The number of places along an axis of the image. None if the arguments make no sense.
  int64_t Places(int axis) const {
    if (stride[axis] < 1 || dilation[axis] < 1 || padding[axis] < 0) return 0;
    const int64_t reach = (dilation[axis] * (weight.size(2 + axis) - 1)) + 1;
    const int64_t room = input.size(2 + axis) + (2 * padding[axis]) - reach;
    return room < 0 ? 0 : (room / stride[axis]) + 1;
  }

  bool IsOfManySmallGroups() const {
    if (groups < kLeastGroups || is_transposed || !IsPlainOfRank(input, 4) ||
        !IsPlainOfRank(weight, 4) || stride.size() != 2 || padding.size() != 2 ||
        dilation.size() != 2)
      return false;
    const bool takes_bias =
        !bias.defined() || (IsPlainOfRank(bias, 1) && bias.size(0) == weight.size(0));
    const int64_t values =
        input.size(0) * input.size(1) * weight.size(2) * weight.size(3) * Places(0) * Places(1);
    return takes_bias && input.size(1) == groups * weight.size(1) && weight.size(0) % groups == 0 &&
           values > 0 && std::max(values, input.size(0) * weight.numel()) <= kMostProductValues;
  }

  at::Tensor AsOneProduct() const {
    const int64_t batch = input.size(0);
    const at::Tensor windows = at::im2col(input, weight.sizes().slice(2), dilation, padding, stride)
                                   .reshape({batch, groups, -1, Places(0) * Places(1)});
    at::Tensor output = weight.reshape({groups, weight.size(0) / groups, -1})
                            .matmul(windows)
                            .reshape({batch, -1, Places(0), Places(1)});
    if (bias.defined()) output = output.add(bias.reshape({-1, 1, 1}));
    // What follows may take a view that only the strides of float32's kernel allow.
    const bool is_channels_last = input.suggest_memory_format() == at::MemoryFormat::ChannelsLast ||
                                  weight.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
    return output.clone(is_channels_last ? at::MemoryFormat::ChannelsLast
                                         : at::MemoryFormat::Contiguous);
  }

  at::Tensor input;
  at::Tensor weight;
  at::Tensor bias;
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;
  std::vector<int64_t> dilation;
  bool is_transposed;
  int64_t groups;
};

}  // namespace

bool ConvolvesGroupsAtOnce(const c10::FunctionSchema& schema, std::vector<c10::IValue>& stack) {
  if (schema.name() != "aten::convolution" || !schema.overload_name().empty()) return false;
  const auto arguments = std::span(stack).last(schema.arguments().size());
  const Convolution convolution(arguments);
  if (!convolution.IsOfManySmallGroups()) return false;
  stack.resize(stack.size() - arguments.size());
  stack.emplace_back(convolution.AsOneProduct());
  return true;
}

}  // namespace census
