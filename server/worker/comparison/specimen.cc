#include "server/worker/comparison/specimen.h"

#include <algorithm>
#include <array>
#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros_like.h>
#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/probes.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/probe_runner.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr double kLeastNudge = 1 + 0x1.8p-49;
// Its square overflows float16.
constexpr double kOutlier = 300;
constexpr int64_t kOutlierSpacing = 37;
// So that no two arrays of a probe are alike.
constexpr int kArraysPerCall = 32;
constexpr int kCallsPerRound = 16;
constexpr int kFirstCotangent = 1 << 16;
// By precision.
constexpr std::array kTypes = {at::kDouble, at::kFloat, at::kHalf, at::kBFloat16};

std::string DtypeOf(v1::Precision precision) {
  static constexpr std::array kNames = {"float64", "float32", "float16", "bfloat16"};
  return kNames.at(precision);
}

at::Tensor Shaped(const at::Tensor& normal, v1::Inputs kind) {
  if (kind == v1::INPUTS_LARGE) return normal.mul(probes::kLargeScale);
  if (kind == v1::INPUTS_SMALL) return normal.mul(probes::kSmallScale);
  if (kind == v1::INPUTS_TIES) return normal.mul(2).round().div(2);
  if (kind == v1::INPUTS_PROBABILITIES) return normal.sigmoid();
  if (kind == v1::INPUTS_ZEROS && normal.dim() > 0) normal.select(0, 0).zero_();
  if (kind == v1::INPUTS_OUTLIERS)
    normal.view(-1).slice(0, 0, std::nullopt, kOutlierSpacing).sign_().mul_(kOutlier);
  return normal;
}

// A view from under no_grad can't be copied with gradients once its base has been written to.
at::Tensor CopyOf(const at::Tensor& array, bool with_gradients) {
  return (with_gradients ? array : array.variable_data()).clone();
}

at::Tensor StoredInReverse(const at::Tensor& array) {
  std::vector<int64_t> axes(array.dim());
  std::iota(axes.rbegin(), axes.rend(), 0);
  return array.permute(axes).contiguous().permute(axes);
}

void SetFloatDtype(const std::string& dtype, v1::Value& value) {
  if (value.array().dtype().find("float") != std::string::npos)
    value.mutable_array()->set_dtype(dtype);
  if (!value.has_tuple()) return;
  for (v1::Value& item : *value.mutable_tuple()->mutable_items()) SetFloatDtype(dtype, item);
}

void RequireValues(const at::Tensor& output) {
  if (output.is_meta() || output.is_nested())
    throw Refusal(v1::OUTCOME_UNDIGESTED, v1::STAGE_CALL, "it returned a meta or nested tensor");
}

std::string FormOf(const Returned& returned) {
  std::string form = absl::StrCat(returned.is_object ? "object" : returned.container, " ",
                                  returned.structure, returned.others);
  for (const at::Tensor& array : returned.arrays) absl::StrAppend(&form, " ", DtypeName(array));
  return form;
}

// To end the name of an array. The first call goes unnamed if a round has no other.
std::string OfCall(int number, int calls_in_a_round) {
  return number > 1 || calls_in_a_round > 1 ? absl::StrCat(" of call ", number) : "";
}

at::Tensor GradientOf(const at::Tensor& tensor) {
  return tensor.grad().defined() ? tensor.grad() : at::zeros_like(tensor);
}

struct Float32Rounder final : Observer {
  void Saw(const DispatchedOp& op) override {
    // A view, or a write in place, has no memory of its own.
    if (op.results.empty() || !op.results.front().isTensor() || op.schema.hasAnyAliasInfo()) return;
    const at::Tensor& result = op.results.front().toTensor();
    if (!result.defined() || result.scalar_type() != at::kDouble ||
        result.layout() != at::kStrided || !result.is_non_overlapping_and_dense())
      return;
    const at::Tensor values = result.variable_data();
    values.copy_(values.to(at::kFloat));
  }
};

}  // namespace

Specimen::Specimen(Subject& subject, const Recipe& recipe, Options options, uint64_t seed)
    : subject_(subject), recipe_(recipe), options_(options) {
  v1::Arguments arguments = recipe.calls.front().arguments();
  // A module is cast to the dtype of its first float array.
  for (v1::Argument& argument : *arguments.mutable_call())
    SetFloatDtype(DtypeOf(options.precision), *argument.mutable_value());
  const bool is_wide = options.precision == v1::PRECISION_UNSPECIFIED;
  std::optional<Promotion> promotion;
  if (is_wide && !recipe.is_archive) promotion.emplace();
  subject.Seed(seed);
  instance_ = subject.Construct(arguments, options.mode);
  promotion.reset();
  // An archive's are still float32.
  for (const NamedTensor& entry : instance_->State()) {
    if (is_wide && entry.tensor.is_floating_point() && entry.tensor.scalar_type() != at::kDouble)
      entry.tensor.set_data(entry.tensor.detach().to(at::kDouble));
  }
}

// A probe of precision gets values that its dtype holds, so its error is all the code's.
at::Tensor Specimen::Adjusted(const at::Tensor& values) const {
  if (const v1::Precision precision = recipe_.probe.precision();
      precision != v1::PRECISION_UNSPECIFIED)
    return values.to(kTypes.at(precision)).to(at::kDouble);
  if (options_.disturbance == Disturbance::kFloat32) return values.to(at::kFloat).to(at::kDouble);
  return options_.disturbance == Disturbance::kNudge ? values.mul(kLeastNudge) : values;
}

Observer* Specimen::Rounder() const {
  static Float32Rounder rounder;
  return options_.disturbance == Disturbance::kFloat32 ? &rounder : nullptr;
}

std::string Specimen::Load() {
  const at::NoGradGuard no_grad;
  const std::vector<NamedTensor> saved = Saved();
  if (recipe_.order != nullptr) {
    LoadCanonical();
  } else {
    std::vector<NamedTensor> state = PlanByName(recipe_.checkpoint, saved);
    for (size_t i = 0; i < state.size(); ++i) {
      if (recipe_.checkpoint[i].fill() != v1::Slot::FILL_UNSPECIFIED)
        state[i].tensor = Adjusted(state[i].tensor);
    }
    refusal_to_load_ = instance_->Load(state);
    // Some classes can't load even what they save.
    if (!refusal_to_load_.empty() && !CopyByName(state, saved).empty()) return refusal_to_load_;
  }
  loaded_ = Copied(Saved());
  return "";
}

std::vector<NamedTensor> Specimen::InitialState() {
  return recipe_.is_converted ? InitialStateOf(*instance_, recipe_.checkpoint) : Saved();
}

bool Specimen::HasConverted() const {
  const std::vector<NamedTensor> given = PlanByName(recipe_.checkpoint, loaded_);
  return std::ranges::any_of(given, [&](const NamedTensor& entry) {
    const auto own = std::ranges::find(loaded_, entry.name, &NamedTensor::name);
    return own == loaded_.end() || (own->tensor.scalar_type() == entry.tensor.scalar_type() &&
                                    !own->tensor.is_meta() && !own->tensor.equal(entry.tensor));
  });
}

void Specimen::LoadCanonical() {
  const std::vector<NamedTensor> weights = WeightsOf(*instance_, *recipe_.order);
  // These two steps are for those that only training mode or another method uses.
  FillAlike(weights, *recipe_.order);
  // Names mean nothing here, so the nth buffer of each fill gets the same values on both sides.
  std::array<int, v1::Slot::Fill_ARRAYSIZE> counts = {};
  for (const NamedTensor& entry : Saved()) {
    const auto own = std::ranges::find(recipe_.checkpoint, entry.name, &v1::Slot::name);
    if (entry.is_parameter || own == recipe_.checkpoint.end() ||
        own->fill() == v1::Slot::FILL_UNSPECIFIED)
      continue;
    v1::Slot slot = *own;
    slot.set_tied_to(absl::StrCat(slot.fill(), " ", counts.at(slot.fill())++));
    entry.tensor.variable_data().copy_(PlanByName({&slot, 1}, {}).front().tensor);
  }
  // Weights by function are small, and would hide what the code does to large ones.
  const bool is_large = recipe_.colouring != nullptr && recipe_.probe.inputs() == v1::INPUTS_SMALL;
  Fill(weights, *recipe_.order,
       {.rule = recipe_.rule, .factor = is_large ? probes::kWeightFactors.front() : 1},
       recipe_.colouring);
  for (const NamedTensor& weight : weights) {
    if (weight.tensor.is_floating_point())
      weight.tensor.variable_data().copy_(Adjusted(weight.tensor));
  }
}

at::Tensor Specimen::Input(v1::Array array, int variant) const {
  const bool is_wide = options_.precision == v1::PRECISION_UNSPECIFIED;
  if (array.dtype().starts_with("complex") && is_wide) array.set_dtype("complex128");
  if (array.dtype().find("float") == std::string::npos) return MakeInput(array, variant);
  array.set_dtype("float64");
  const v1::Inputs kind = recipe_.probe.inputs();
  at::Tensor input = Shaped(MakeInput(array, variant), kind);
  // Off its threshold, a value would show a jump, and not noise.
  if (kind != v1::INPUTS_TIES) input = Adjusted(input);
  input = input.to(kTypes.at(options_.precision));
  return kind == v1::INPUTS_STRIDED ? StoredInReverse(input) : input;
}

std::vector<at::Tensor> Specimen::InputsOf(const v1::Invocation& call, int turn,
                                           const std::string& of_call) {
  std::vector<at::Tensor> arrays;
  for (const v1::Array& array : CallArrays(call.arguments())) {
    const int position = static_cast<int>(arrays.size()) + 1;
    at::Tensor input = Input(array, (turn * kArraysPerCall) + position);
    if (options_.mode.gradients && input.is_floating_point()) {
      inputs_.push_back(
          {.name = absl::StrCat("input ", position, of_call), .tensor = input.requires_grad_()});
      // The code may change its input in place, which no leaf allows.
      input = input.clone();
    }
    arrays.push_back(input);
  }
  return arrays;
}

Specimen::Round Specimen::Call(int round, uint64_t seed, std::optional<Observe> observe) {
  subject_.Seed(seed);
  const std::string undrawn = subject_.RandomState();
  subject_.Seed(seed);
  Round result;
  int input = 0;
  const int count = static_cast<int>(recipe_.calls.size());
  for (int index = 0; index < count; ++index) {
    const v1::Invocation& call = recipe_.calls[index];
    const std::string of_call = OfCall((round * count) + index + 1, count);
    const std::vector<at::Tensor> arrays =
        InputsOf(call, (round * kCallsPerRound) + index, of_call);
    std::vector<at::Tensor> before(arrays.size());
    std::ranges::transform(arrays, before.begin(), [](const at::Tensor& array) {
      return CopyOf(array, /*with_gradients=*/false);
    });
    Observer* observer = observe && index + 1 == count ? (*observe)(*instance_, arrays) : nullptr;
    std::optional<Promotion> promotion;
    if (options_.precision == v1::PRECISION_UNSPECIFIED)
      promotion.emplace(observer != nullptr ? observer : Rounder());
    const Returned returned = instance_->Call(call.arguments(), arrays, call.method());
    promotion.reset();
    for (size_t i = 0; i < arrays.size(); ++i, ++input) {
      if (Gap(before[i], arrays[i]) > 0) result.changed_inputs.push_back(input);
    }
    absl::StrAppend(&result.form, index > 0 ? ", then " : "", FormOf(returned));
    for (int position = 0; const at::Tensor& array : returned.arrays) {
      RequireValues(array);
      ++position;
      result.outputs.push_back(
          {.name = returned.arrays.size() > 1 ? absl::StrCat("output ", position, of_call)
                                              : "the output" + of_call,
           // A later call may write to it.
           .tensor = observer != nullptr ? array : CopyOf(array, options_.mode.gradients)});
    }
  }
  result.drew_random_numbers = subject_.RandomState() != undrawn;
  return result;
}

std::vector<NamedTensor> Specimen::Gradients(std::span<const NamedTensor> outputs) {
  at::Tensor loss;
  for (int index = 0; const NamedTensor& output : outputs) {
    const int variant = kFirstCotangent + index++;
    if (!output.tensor.requires_grad() || output.tensor.layout() != at::kStrided) continue;
    const at::Tensor real =
        output.tensor.is_complex() ? at::view_as_real(output.tensor.resolve_conj()) : output.tensor;
    v1::Array weights;
    weights.set_dtype("float64");
    weights.add_shape(static_cast<int>(real.numel()));
    const at::Tensor term = real.flatten().mul(Adjusted(MakeInput(weights, variant))).sum();
    loss = loss.defined() ? loss.add(term) : term;
  }
  if (loss.defined()) {
    std::optional<Promotion> promotion;
    if (options_.precision == v1::PRECISION_UNSPECIFIED) promotion.emplace(Rounder());
    Backward(loss);
  }
  std::vector<NamedTensor> gradients;
  const auto add = [&](std::string_view name, const at::Tensor& gradient) {
    gradients.push_back({.name = absl::StrCat("the gradient of ", name), .tensor = gradient});
  };
  for (const NamedTensor& input : inputs_) add(input.name, GradientOf(input.tensor));
  if (recipe_.order != nullptr) {
    std::vector<NamedTensor> own = WeightsOf(*instance_, *recipe_.order);
    for (NamedTensor& weight : own) {
      if (weight.is_parameter) weight.tensor = GradientOf(weight.tensor);
    }
    add("the weights", InOrder(own, *recipe_.order, recipe_.colouring));
    return gradients;
  }
  std::vector<NamedTensor> state = instance_->State();
  std::ranges::sort(state, {}, &NamedTensor::name);
  for (const NamedTensor& entry : state) {
    if (entry.is_parameter && entry.tensor.requires_grad())
      add(entry.name, GradientOf(entry.tensor));
  }
  return gradients;
}

std::vector<NamedTensor> Specimen::ChangedState() {
  std::vector<NamedTensor> changed;
  for (const NamedTensor& entry : Saved()) {
    const auto before = std::ranges::find(loaded_, entry.name, &NamedTensor::name);
    if (before != loaded_.end() && Gap(before->tensor, entry.tensor) == 0) continue;
    // Between strangers, a counter is bookkeeping.
    if (recipe_.order != nullptr && !entry.tensor.is_floating_point()) continue;
    changed.push_back({.name = absl::StrCat("a new value of ",
                                            recipe_.order != nullptr
                                                ? absl::StrCat("saved tensor ", changed.size() + 1)
                                                : entry.name),
                       .tensor = entry.tensor.detach().clone()});
  }
  if (recipe_.order == nullptr) std::ranges::sort(changed, {}, &NamedTensor::name);
  return changed;
}

}  // namespace census
