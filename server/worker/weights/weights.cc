#include "server/worker/weights/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <ATen/MemoryOverlap.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>

#include "server/core/battery.h"
#include "server/core/shared_input.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

using Rule = WeightChoice::Rule;

// Small, since a layer's weights then all add up.
constexpr double kUniformWeight = 0.03;

class Stream {
 public:
  explicit Stream(uint64_t id) : id_(id) {}

  at::Tensor Take(int64_t count, double scale) {
    at::Tensor values = at::empty({count}, at::kDouble);
    WriteFloats(id_, position_, scale, std::span(values.mutable_data_ptr<double>(), count));
    position_ += count;
    return values;
  }

 private:
  uint64_t id_;
  uint64_t position_ = 0;
};

[[noreturn]] void RefuseOtherWeights() {
  throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CONSTRUCT, "its parameters vary between instances");
}

bool IsReplaceable(const at::Tensor& weight) {
  return weight.is_floating_point() && weight.numel() > 0 && weight.layout() == at::kStrided &&
         !weight.is_meta();
}

// Its values can be written where they are, without any operation.
bool IsPlain(const at::Tensor& weight) {
  return weight.scalar_type() == at::kDouble && weight.is_cpu() && weight.is_contiguous() &&
         !weight.unsafeGetTensorImpl()->is_python_dispatch();
}

bool IsMatrix(const at::Tensor& weight, const WeightUse& use) {
  return use.is_contracted ||
         std::ranges::count_if(weight.sizes(), [](int64_t size) { return size > 1; }) > 1;
}

bool IsPositive(const NamedTensor& weight, const WeightOrder& order) {
  const auto state = std::ranges::find(order.state, weight.name, &WeightOrder::State::name);
  return state != order.state.end() && state->is_positive;
}

// Its rows are outputs, and each row has this many inputs.
int64_t FanIn(const at::Tensor& weight, const WeightUse& use) {
  if (!IsMatrix(weight, use)) return 1;
  if (use.contracted_axis >= 0) return weight.size(use.contracted_axis);
  return weight.dim() < 2 ? weight.numel() : weight.numel() / weight.size(0);
}

// Takes rows of outputs, and lays them out as the weight stores them.
at::Tensor Deal(Stream& stream, const at::Tensor& weight, const WeightUse& use) {
  at::Tensor rows =
      stream.Take(weight.numel(), 1 / std::sqrt(static_cast<double>(FanIn(weight, use))));
  if (use.contracted_axis < 0) return rows;
  const std::vector<int64_t> sizes = weight.movedim(use.contracted_axis, -1).sizes().vec();
  return rows.reshape(sizes).movedim(-1, use.contracted_axis).flatten();
}

void Assign(const at::Tensor& weight, const at::Tensor& values) {
  if (IsPlain(weight) && IsPlain(values) && weight.numel() == values.numel()) {
    std::memmove(weight.mutable_data_ptr(), values.const_data_ptr(), values.nbytes());
    return;
  }
  const at::Tensor shaped = values.reshape(weight.sizes()).to(weight.device());
  const bool is_expanded = at::has_internal_overlap(weight) == at::MemOverlap::Yes;
  if (weight.scalar_type() == at::kDouble && !is_expanded) {
    // In place, for the sake of views that the constructor took.
    weight.variable_data().copy_(shaped);
  } else {
    weight.set_data(shaped.contiguous());
  }
}

void Shift(const NamedTensor& weight, double shift) {
  if (IsReplaceable(weight.tensor))
    Assign(weight.tensor, weight.tensor.to(at::kDouble).add(weight.is_parameter ? shift : 0));
}

// The uses whose weights can be replaced.
std::vector<WeightUse> Replaced(std::span<const NamedTensor> weights, const WeightOrder& order) {
  std::vector<WeightUse> uses = order.uses;
  std::erase_if(uses, [&](const WeightUse& use) {
    if (use.parameter >= std::ssize(weights)) RefuseOtherWeights();
    return !IsReplaceable(weights[use.parameter].tensor);
  });
  return uses;
}

// Deals the values of one weight after another.
class Dealer {
 public:
  Dealer(const WeightOrder& order, const WeightChoice& choice) : order_(order), choice_(choice) {}

  // Flat and contiguous.
  at::Tensor Next(const NamedTensor& weight, const WeightUse& use) {
    const auto all = [&](double value) {
      return at::full({weight.tensor.numel()}, value, at::kDouble);
    };
    if (choice_.rule == Rule::kUniform) return all(IsPositive(weight, order_) ? 1 : kUniformWeight);
    const bool is_plain = choice_.rule == Rule::kPlain;
    const bool is_matrix = IsMatrix(weight.tensor, use);
    if (IsPositive(weight, order_)) {
      Stream named(StreamOf(weight.name));
      Stream& stream = choice_.rule == Rule::kByName ? named : vectors_;
      return is_plain ? all(1) : stream.Take(weight.tensor.numel(), battery::kLogSpread).exp();
    }
    if (choice_.rule == Rule::kByName) {
      // As it is stored, so that a transposed use shows.
      Stream named(StreamOf(weight.name));
      return Deal(named, weight.tensor, {});
    }
    if (IsBias(weight, use) && (is_plain || choice_.zero_biases)) return all(0);
    if (is_plain && (!weight.is_parameter || use.is_bias)) return all(0);
    if (is_plain && !is_matrix) return all(1);
    return Deal(is_matrix ? matrices_ : vectors_, weight.tensor, use);
  }

 private:
  const WeightOrder& order_;
  const WeightChoice& choice_;
  Stream matrices_{battery::kMatrixStream};
  Stream vectors_{battery::kVectorStream};
};

}  // namespace

std::vector<NamedTensor> WeightsOf(Instance& instance, const WeightOrder& order) {
  std::vector<NamedTensor> weights = instance.State();
  std::erase_if(weights, [&](const NamedTensor& entry) {
    return entry.is_tied ||
           (!entry.is_parameter &&
            std::ranges::count(order.state, entry.name, &WeightOrder::State::name) == 0);
  });
  return weights;
}

std::vector<at::Tensor> TensorsOf(std::span<const NamedTensor> weights) {
  std::vector<at::Tensor> tensors(weights.size());
  std::ranges::transform(weights, tensors.begin(), &NamedTensor::tensor);
  return tensors;
}

bool IsBias(const NamedTensor& weight, const WeightUse& use) {
  return weight.is_parameter && use.is_bias && !IsMatrix(weight.tensor, use);
}

void FillAlike(std::span<const NamedTensor> weights, const WeightOrder& order) {
  const at::NoGradGuard no_grad;
  std::vector<WeightUse> by_weight(weights.size());
  for (const WeightUse& use : Replaced(weights, order))
    by_weight[use.parameter].contracted_axis = use.contracted_axis;
  for (size_t i = 0; i < weights.size(); ++i) {
    Stream stream(battery::kMatrixStream);
    if (weights[i].is_parameter && IsReplaceable(weights[i].tensor)) {
      Assign(weights[i].tensor, Deal(stream, weights[i].tensor, by_weight[i]));
    } else {
      Shift(weights[i], 0);
    }
  }
}

void Fill(std::span<const NamedTensor> weights, const WeightOrder& order,
          const WeightChoice& choice, const Colouring* colouring) {
  const at::NoGradGuard no_grad;
  Dealer dealer(order, choice);
  std::vector<bool> is_filled(weights.size());
  for (size_t place = 0; const WeightUse& use : Replaced(weights, order)) {
    const at::Tensor values = dealer.Next(weights[use.parameter], use);
    if (colouring != nullptr) {
      if (place + values.numel() > colouring->size()) RefuseOtherWeights();
      for (double& value : std::span(values.mutable_data_ptr<double>(), values.numel())) {
        if (colouring->IsSeen(place)) value = colouring->ValueOf(place);
        ++place;
      }
    }
    if (choice.factor != 1 && weights[use.parameter].is_parameter) values.mul_(choice.factor);
    Assign(weights[use.parameter].tensor, values);
    is_filled[use.parameter] = true;
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!is_filled[i]) Shift(weights[i], choice.shift_of_others);
  }
}

std::vector<NamedTensor> InUse(std::span<const NamedTensor> weights, const WeightOrder& order) {
  std::vector<NamedTensor> in_use;
  for (const WeightUse& use : Replaced(weights, order)) in_use.push_back(weights[use.parameter]);
  return in_use;
}

std::vector<Colouring::Kind> KindsOf(std::span<const NamedTensor> weights, const WeightOrder& order,
                                     bool zero_biases) {
  using enum Colouring::Kind;
  std::vector<Colouring::Kind> kinds;
  for (const WeightUse& use : Replaced(weights, order)) {
    const NamedTensor& weight = weights[use.parameter];
    Colouring::Kind kind = IsPositive(weight, order) ? kPositiveState : kState;
    if (weight.is_parameter) kind = zero_biases && IsBias(weight, use) ? kZero : kParameter;
    kinds.resize(kinds.size() + weight.tensor.numel(), kind);
  }
  return kinds;
}

void Overwrite(std::span<const NamedTensor> in_use, std::span<const double> values) {
  const at::NoGradGuard no_grad;
  for (const NamedTensor& weight : in_use) {
    const auto count = static_cast<size_t>(weight.tensor.numel());
    if (count > values.size()) RefuseOtherWeights();
    Assign(weight.tensor, at::tensor(c10::ArrayRef(values.data(), count), at::kDouble));
    values = values.subspan(count);
  }
}

at::Tensor InOrder(std::span<const NamedTensor> like_weights, const WeightOrder& order,
                   const Colouring* colouring) {
  std::vector<at::Tensor> matrices = {at::empty({0}, at::kDouble)};
  std::vector<at::Tensor> vectors;
  std::vector<std::pair<uint64_t, double>> coloured;
  for (size_t place = 0; const WeightUse& use : Replaced(like_weights, order)) {
    const NamedTensor& weight = like_weights[use.parameter];
    const at::Tensor wide = Widen(weight.tensor);
    for (const double value : colouring != nullptr ? ValuesOf(wide) : std::span<const double>()) {
      if (weight.is_parameter && colouring->IsSeen(place))
        coloured.emplace_back(colouring->ColourOf(place), value);
      ++place;
    }
    if (!weight.is_parameter) continue;
    (IsMatrix(wide, use) ? matrices : vectors)
        .push_back(
            (use.contracted_axis < 0 ? wide : wide.movedim(use.contracted_axis, -1)).flatten());
  }
  matrices.insert(matrices.end(), vectors.begin(), vectors.end());
  if (colouring == nullptr) return at::cat(matrices);
  std::ranges::sort(coloured, {}, &std::pair<uint64_t, double>::first);
  std::vector<double> values(coloured.size());
  std::ranges::transform(coloured, values.begin(), &std::pair<uint64_t, double>::second);
  return at::tensor(values, at::kDouble);
}

}  // namespace census
