#include "server/worker/tensors/interceptor.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/empty_strided.h>
#include <absl/cleanup/cleanup.h>
#include <absl/functional/function_ref.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/InferenceMode.h>
#include <torch/library.h>

#include "server/worker/tensors/differentiable.h"
#include "server/worker/tensors/grouped_convolution.h"

namespace census {
namespace {

// A key above autograd that torch reserves for an outside package, and leaves empty.
constexpr c10::DispatchKey kKey = c10::DispatchKey::DeferredInit;

thread_local Promotion* active = nullptr;
thread_local std::optional<at::Device> gathering;

at::ScalarType Widened(at::ScalarType type) {
  if (at::isComplexType(type)) return at::kComplexDouble;
  return at::isFloatingType(type) ? at::kDouble : type;
}

// Masks, signs and initial statistics are exact in any precision.
bool HoldsRoundedValues(const at::Tensor& wide) {
  if (wide.is_complex() || wide.layout() != at::kStrided) return true;
  const at::Tensor dense = wide.cpu().contiguous();
  return std::ranges::any_of(
      std::span(dense.const_data_ptr<double>(), dense.numel()),
      [](double value) { return std::isfinite(value) && value * 1024 != std::rint(value * 1024); });
}

bool IsDtype(const c10::Argument& argument) {
  const c10::TypePtr& type = argument.real_type();
  const auto optional = type->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : type)->kind() == c10::TypeKind::ScalarTypeType;
}

// Replaces each tensor in an argument by what `change` makes of it.
void MapTensors(c10::IValue& value, absl::FunctionRef<at::Tensor(const at::Tensor&)> change) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) value = change(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    const c10::List<c10::IValue> items = value.toList().copy();
    for (size_t i = 0; i < items.size(); ++i) {
      c10::IValue item = items.get(i);
      MapTensors(item, change);
      items.set(i, std::move(item));
    }
    value = items;
  }
}

// Returns whether it moved anything.
bool Gather(const c10::FunctionSchema& schema, std::span<c10::IValue> arguments, at::Device gpu) {
  static const std::set<std::string_view> kCrossDevices = {
      "aten::to", "aten::type_as", "aten::copy_", "aten::set_data",
      "aten::_has_compatible_shallow_copy_type"};
  static const std::set<std::string_view> kReadOnTheHost = {"lengths", "batch_sizes",
                                                            "tensor_indices_or_sections"};
  if (kCrossDevices.contains(schema.name())) return false;
  const c10::impl::ExcludeDispatchKeyGuard inside(kKey);
  std::optional<at::Device> target;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    // What is written to or viewed must stay where it is.
    if (alias != nullptr && arguments[i].isTensor()) {
      target = arguments[i].toTensor().device();
      break;
    }
    MapTensors(arguments[i], [&](const at::Tensor& tensor) {
      if (tensor.is_cuda()) target = gpu;
      return tensor;
    });
  }
  bool moved = false;
  for (size_t i = 0; target && i < arguments.size(); ++i) {
    if (schema.arguments()[i].alias_info() != nullptr) continue;
    const at::Device device =
        kReadOnTheHost.contains(schema.arguments()[i].name()) ? at::Device(at::kCPU) : *target;
    MapTensors(arguments[i], [&](const at::Tensor& tensor) {
      // A copy of a Python number would take part in type promotion.
      if (tensor.device() == device || tensor.is_meta() ||
          tensor.unsafeGetTensorImpl()->is_wrapped_number())
        return tensor;
      moved = true;
      return tensor.to(device);
    });
  }
  return moved;
}

// The fused kernel keeps these steps to itself. With them, code that writes them out can be
// aligned.
void ShowStepsOfLayerNorm(std::span<const c10::IValue> arguments, c10::IValue& result) {
  const at::Tensor& input = arguments[0].toTensor();
  std::vector<int64_t> axes;
  for (size_t i = 1; i <= arguments[1].toListRef().size(); ++i)
    axes.push_back(-static_cast<int64_t>(i));
  const at::Tensor centred = input.sub(input.mean(axes, /*keepdim=*/true));
  const at::Tensor variance = centred.square().mean(axes, /*keepdim=*/true);
  at::Tensor output = centred.div(variance.add(arguments[4].toDouble()).sqrt());
  const auto given = [&](int i) {
    return arguments[i].isTensor() && arguments[i].toTensor().defined();
  };
  if (given(2)) output = output.mul(arguments[2].toTensor());
  if (given(3)) output = output.add(arguments[3].toTensor());
  result = output.contiguous();
}

// The axes of attention's result, outermost first, as the fused kernel would lay them out. Empty if
// that kernel would not have run, had promotion left it on.
std::vector<int64_t> FusedLayout(std::span<const c10::IValue> arguments) {
  at::Context& context = at::globalContext();
  // The code has chosen a kernel itself.
  if (context.userEnabledFlashSDP() || !context.userEnabledMemEfficientSDP()) return {};
  const c10::impl::ExcludeDispatchKeyGuard inside(kKey);
  // On the CPU, since a GPU has no fused kernel for float64.
  std::vector<at::Tensor> like;
  for (const c10::IValue& value : arguments.first(4)) {
    if (!value.isTensor() || !value.toTensor().defined()) break;
    const at::Tensor& tensor = value.toTensor();
    if (tensor.is_nested() || tensor.layout() != at::kStrided) return {};
    like.push_back(at::empty_strided(tensor.sizes(), tensor.strides(), at::kDouble)
                       .set_requires_grad(tensor.requires_grad()));
  }
  if (like.size() < 3) return {};
  context.setSDPUseFlash(true);
  const absl::Cleanup restore = [&] { context.setSDPUseFlash(false); };
  const int64_t choice = at::_fused_sdp_choice(
      like[0], like[1], like[2], like.size() > 3 ? std::optional(like[3]) : std::nullopt,
      arguments[4].toDouble(), arguments[5].toBool(), std::nullopt, arguments[7].toBool());
  if (choice != static_cast<int64_t>(at::SDPBackend::flash_attention)) return {};
  const at::Tensor result = at::empty_like(like[0]);
  std::vector<int64_t> axes(result.dim());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return result.stride(axis); });
  return axes;
}

// What follows attention may take a view that only the fused kernel's strides allow.
at::Tensor LaidOut(const at::Tensor& tensor, const std::vector<int64_t>& axes) {
  std::vector<int64_t> back(axes.size());
  for (int64_t place = 0; const int64_t axis : axes) back[axis] = place++;
  return tensor.permute(axes).contiguous().permute(back);
}

// `torch.library.custom_op` gives this tag to a function of the submitted code.
bool IsCustom(const c10::OperatorHandle& op) {
  return op.hasTag(at::Tag::pt2_compliant_tag) && !op.operator_name().name.starts_with("aten::");
}

// Whether it is made of other operations. Without gradients, `max_pool1d` only claims to be.
bool IsComposite(const c10::OperatorHandle& op) {
  return op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd) &&
         op.operator_name().name != "aten::max_pool1d";
}

void CallOutsideInferenceMode(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const c10::InferenceMode off(false);
  // Python has wrapped its numbers in tensors that autograd refuses.
  for (c10::IValue& argument : std::span(stack).last(op.schema().arguments().size())) {
    const c10::impl::ExcludeDispatchKeyGuard inside(kKey);
    MapTensors(argument, [](const at::Tensor& tensor) {
      return tensor.is_inference() && tensor.dim() == 0 ? tensor.clone() : tensor;
    });
  }
  op.callBoxed(stack);
}

}  // namespace

class Interceptor {
 public:
  static void Intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                        torch::jit::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const bool with_gradients = active != nullptr && active->with_gradients_;
    if (with_gradients && c10::InferenceMode::is_enabled()) {
      CallOutsideInferenceMode(op, *stack);
      return;
    }
    const c10::AutoGradMode grad_mode(with_gradients || c10::GradMode::is_enabled());
    const c10::DispatchKeySet below =
        keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey);
    const auto arguments = std::span(*stack).last(schema.arguments().size());
    // Threads that torch starts inherit the key, but not the promotion.
    if (active != nullptr) Promote(schema, arguments);
    if (with_gradients && StandsInForGradients(schema, *stack)) return;
    if (gathering && Gather(schema, arguments, *gathering)) {
      // `keys` names the devices that the operands were on.
      op.callBoxed(stack);
      return;
    }
    if (active != nullptr && schema.name() == "aten::scaled_dot_product_attention") {
      const std::vector<int64_t> axes = FusedLayout(arguments);
      op.redispatchBoxed(below, stack);
      if (!axes.empty()) stack->back() = LaidOut(stack->back().toTensor(), axes);
      return;
    }
    if (with_gradients && IsCustom(op)) {
      // Past its own formula, which it may lack, so that autograd follows what it is made of.
      op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
      return;
    }
    if ((active == nullptr && !gathering) || IsCustom(op) || IsComposite(op)) {
      op.redispatchBoxed(below, stack);
      return;
    }
    CallKernel(op, below, stack, with_gradients);
  }

 private:
  // For an operation that is made of no others. The observer sees only these.
  static void CallKernel(const c10::OperatorHandle& op, c10::DispatchKeySet below,
                         torch::jit::Stack* stack, bool with_gradients) {
    const c10::FunctionSchema& schema = op.schema();
    const auto arguments = std::span(*stack).last(schema.arguments().size());
    const bool observed = active != nullptr && active->observer_ != nullptr;
    const std::vector<c10::IValue> kept(arguments.begin(),
                                        observed ? arguments.end() : arguments.begin());
    {
      const c10::impl::ExcludeDispatchKeyGuard inside(kKey);
      // In the code's own training, only torch's convolution notices that its input is overwritten.
      const bool may_stand_in =
          active != nullptr && (with_gradients || !c10::GradMode::is_enabled());
      if (!may_stand_in || !ConvolvesGroupsAtOnce(schema, *stack)) op.redispatchBoxed(below, stack);
    }
    const auto results = std::span(*stack).last(schema.returns().size());
    if (with_gradients) AllowWritesToViews(results);
    if (!observed) return;
    if (schema.name() == "aten::native_layer_norm") {
      ShowStepsOfLayerNorm(kept, results.front());
      return;
    }
    const c10::impl::ExcludeDispatchKeyGuard inside(kKey);
    active->observer_->Saw({.schema = schema,
                            .is_pointwise = op.hasTag(at::Tag::pointwise),
                            .arguments = kept,
                            .results = results});
  }

  static void Promote(const c10::FunctionSchema& schema, std::span<c10::IValue> arguments) {
    const bool is_cast = schema.name() == "aten::to" || schema.name() == "aten::type_as";
    for (size_t i = 0; i < arguments.size(); ++i) {
      const c10::Argument& formal = schema.arguments()[i];
      c10::IValue& value = arguments[i];
      if (value.isInt() && IsDtype(formal)) {
        value = Widened(value.toScalarType());
      } else if (formal.alias_info() != nullptr && !is_cast) {
        // A copy would break a view, or lose a write. What reads it later widens it.
      } else if (value.isTensor()) {
        value = Widen(value.toTensor());
      } else if (value.isTensorList()) {
        std::vector<at::Tensor> tensors = value.toTensorVector();
        std::ranges::transform(tensors, tensors.begin(), Widen);
        value = std::move(tensors);
      }
    }
  }

  static at::Tensor Widen(const at::Tensor& tensor) {
    if (!tensor.defined() || Widened(tensor.scalar_type()) == tensor.scalar_type()) return tensor;
    const c10::impl::ExcludeDispatchKeyGuard inside(kKey);
    const at::Tensor wide = tensor.to(Widened(tensor.scalar_type()));
    active->met_rounded_values_ = active->met_rounded_values_ || HoldsRoundedValues(wide);
    return wide;
  }
};

TORCH_LIBRARY_IMPL(_, DeferredInit, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&Interceptor::Intercept>());
}

Promotion::Promotion(Observer* observer, bool with_gradients)
    : observer_(observer), with_gradients_(with_gradients) {
  c10::set_default_dtype(caffe2::TypeMeta::Make<double>());
  // Attention is then made of the same operations as when it is written out.
  at::globalContext().setSDPUseFlash(false);
  at::globalContext().setSDPUseMath(true);
  active = this;
  c10::impl::tls_set_dispatch_key_included(kKey, true);
}

Promotion::~Promotion() {
  c10::impl::tls_set_dispatch_key_included(kKey, gathering.has_value());
  active = nullptr;
}

Gathering::Gathering(at::Device gpu) : outer_(std::exchange(gathering, gpu)) {
  c10::impl::tls_set_dispatch_key_included(kKey, true);
}

Gathering::~Gathering() {
  gathering = outer_;
  c10::impl::tls_set_dispatch_key_included(kKey, active != nullptr || gathering);
}

}  // namespace census
