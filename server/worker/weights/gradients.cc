#include "server/worker/weights/gradients.h"

#include <algorithm>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/view_as_real.h>

#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/interceptor.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr int kFirstCotangentOfRoles = 2000;
constexpr uint64_t kCotangents = 7;

}  // namespace

Gradients::Gradients(Subject& subject, std::function<std::unique_ptr<Instance>()> construct,
                     const WeightOrder& order, const v1::Arguments& arguments, bool swaps_axes)
    : subject_(subject),
      construct_(std::move(construct)),
      order_(order),
      arguments_(arguments),
      swaps_axes_(swaps_axes),
      inputs_(ProbeInputs(arguments, 1, swaps_axes)) {
  // Only a refusal of the plain call is the code's own.
  Renew();
  {
    const Promotion promotion;
    instance_->Call(arguments_, ProbeInputs(arguments, 1, swaps_axes), "");
  }
  Renew();
}

void Gradients::Renew() {
  instance_ = construct_();
  weights_ = WeightsOf(*instance_, order_);
  FillAlike(weights_, order_);
  in_use_ = InUse(weights_, order_);
}

at::Tensor Gradients::WeightedSum(std::span<const double> values, uint64_t round) {
  Overwrite(in_use_, values);
  for (const NamedTensor& weight : in_use_) {
    if (weight.tensor.is_leaf()) weight.tensor.set_requires_grad(true).mutable_grad().reset();
  }
  std::vector<at::Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const at::Tensor& input : inputs_) inputs.push_back(input.clone());
  subject_.Seed(0);
  Returned returned;
  {
    const KeepingSavedTensors keeping;
    const Promotion promotion = Promotion::WithGradients();
    returned = instance_->Call(arguments_, inputs, "");
  }
  if (returned.arrays.empty() || !returned.arrays.front().requires_grad()) return {};
  const at::AutoGradMode with_gradients(true);
  at::Tensor output = returned.arrays.front();
  if (swaps_axes_) output = WithAxesSwapped(output);
  output = (output.is_complex() ? at::view_as_real(output.resolve_conj()) : output).flatten();
  v1::Array array;
  array.set_dtype("float64");
  array.add_shape(static_cast<int>(output.numel()));
  return output.dot(
      MakeInput(array, kFirstCotangentOfRoles + static_cast<int>(round % kCotangents)));
}

std::vector<double> Gradients::operator()(std::span<const double> values, uint64_t round) {
  std::vector<double> gradient(values.size());
  try {
    if (remembers_) Renew();
    const bool tests_memory = ++calls_ == 2;
    remembers_ |= tests_memory;
    at::Tensor sum = WeightedSum(values, round);
    if (tests_memory) {
      Renew();
      const at::Tensor afresh = WeightedSum(values, round);
      remembers_ = sum.defined() && afresh.defined() && !afresh.equal(sum);
      sum = afresh;
    }
    if (!sum.defined()) return gradient;
    Backward(sum);
  } catch (const Refusal& refusal) {
    if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    return gradient;
  } catch (const c10::Error&) {
    return gradient;
  }
  for (auto place = gradient.begin(); const NamedTensor& weight : in_use_) {
    if (weight.tensor.is_leaf() && weight.tensor.grad().defined()) {
      const at::Tensor wide = Widen(weight.tensor.grad());
      std::ranges::copy(ValuesOf(wide), place);
    }
    place += weight.tensor.numel();
  }
  return gradient;
}

}  // namespace census
