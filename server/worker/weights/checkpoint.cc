#include "server/worker/weights/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/sha256.h"
#include "server/core/battery.h"
#include "server/core/shared_input.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// Small enough that a deep network neither saturates nor explodes.
constexpr double kVectorSpread = 0.5;
// With this fraction, a square, a sum or a product of two numbers is not another number.
constexpr double kFirstNumber = 2.318309886;
constexpr double kNearlyWhole = 1e-6;

// A buffer that starts as zeros or ones is state, such as a running mean. One that the constructor
// computes is part of the function.
v1::Slot::Fill FillOf(const NamedTensor& entry, absl::FunctionRef<bool()> is_random) {
  if (!entry.tensor.is_floating_point() || entry.tensor.numel() == 0 || entry.tensor.is_meta())
    return v1::Slot::FILL_UNSPECIFIED;
  const at::Tensor wide = Widen(entry.tensor);
  const std::span values = ValuesOf(wide);
  const double first = values.front();
  const bool is_constant = std::ranges::all_of(values, [&](double x) { return x == first; });
  if (is_constant &&
      (first == 1 || (first > 0 && entry.is_parameter && (values.size() > 1 || !is_random()))))
    return v1::Slot::FILL_POSITIVE;
  const bool is_state = (is_constant && first == 0) || std::isnan(first);
  return entry.is_parameter || is_state || is_random() ? v1::Slot::FILL_NORMAL
                                                       : v1::Slot::FILL_UNSPECIFIED;
}

at::Tensor ValuesFor(const v1::Slot& slot) {
  const at::Tensor values =
      at::empty(std::vector<int64_t>(slot.shape().begin(), slot.shape().end()), at::kDouble);
  const auto rows = std::ranges::find_if(slot.shape(), [](int size) { return size > 1; });
  const int64_t fan_in = rows == slot.shape().end() ? 1 : values.numel() / *rows;
  const double spread = fan_in > 1 ? 1 / std::sqrt(static_cast<double>(fan_in)) : kVectorSpread;
  const uint64_t stream = StreamOf(slot.tied_to().empty() ? slot.name() : slot.tied_to());
  for (uint64_t i = 0;
       double& value : std::span(values.mutable_data_ptr<double>(), values.numel())) {
    const double normal = FloatAt(stream, i++);
    value = slot.fill() == v1::Slot::FILL_POSITIVE ? std::exp(battery::kLogSpread * normal)
                                                   : spread * normal;
  }
  return values;
}

}  // namespace

Checkpoint CheckpointOf(std::span<const NamedTensor> saved,
                        absl::FunctionRef<std::vector<NamedTensor>()> reseeded) {
  Checkpoint checkpoint;
  std::vector<NamedTensor> others;
  std::map<const c10::TensorImpl*, std::string> first_names;
  for (size_t i = 0; i < saved.size(); ++i) {
    const at::Tensor& tensor = saved[i].tensor;
    v1::Slot& slot = checkpoint.emplace_back();
    slot.set_name(saved[i].name);
    for (const int64_t size : tensor.sizes()) slot.add_shape(static_cast<int>(size));
    const auto [first, is_new] = first_names.emplace(tensor.unsafeGetTensorImpl(), slot.name());
    if (!is_new) slot.set_tied_to(first->second);
    slot.set_fill(FillOf(saved[i], [&] {
      if (others.empty()) others = reseeded();
      return others.size() == saved.size() && !Widen(others[i].tensor).equal(Widen(tensor));
    }));
  }
  return checkpoint;
}

std::string LayoutOf(std::span<const v1::Slot> checkpoint) {
  std::vector<std::string> lines;
  for (const v1::Slot& slot : checkpoint)
    lines.push_back(absl::StrCat(slot.name(), " ", absl::StrJoin(slot.shape(), ",")));
  std::ranges::sort(lines);
  return Shorten(HashOf({absl::StrJoin(lines, "\n")}));
}

std::vector<NamedTensor> PlanByName(std::span<const v1::Slot> checkpoint,
                                    std::span<const NamedTensor> saved) {
  std::vector<NamedTensor> state;
  for (const v1::Slot& slot : checkpoint) {
    at::Tensor& values = state.emplace_back(slot.name()).tensor;
    if (slot.fill() != v1::Slot::FILL_UNSPECIFIED) {
      values = ValuesFor(slot);
      continue;
    }
    const std::vector<int64_t> shape(slot.shape().begin(), slot.shape().end());
    const auto own = std::ranges::find(saved, slot.name(), &NamedTensor::name);
    values = own != saved.end() && own->tensor.sizes() == shape ? own->tensor.detach().clone()
                                                                : at::zeros(shape, at::kDouble);
  }
  return state;
}

std::vector<NamedTensor> InitialStateOf(Instance& instance, std::span<const v1::Slot> checkpoint) {
  const at::NoGradGuard no_grad;
  std::vector<NamedTensor> initial = Copied(instance.Saved());
  // Each value of the checkpoint has a number. Loading zeros and ones shows how a hook shifts and
  // scales the values, and loading their numbers shows where it puts them.
  std::vector<NamedTensor> state = PlanByName(checkpoint, initial);
  std::map<size_t, int64_t> starts;
  int64_t count = 0;
  for (size_t i = 0; i < state.size(); ++i) {
    if (checkpoint[i].fill() != v1::Slot::FILL_UNSPECIFIED)
      starts[i] = std::exchange(count, count + state[i].tensor.numel());
  }
  const auto loaded = [&](const at::Tensor& values) {
    for (const auto& [i, start] : starts) {
      at::Tensor& given = state[i].tensor;
      given = values.narrow(0, start, given.numel()).clone().view_as(given);
    }
    return instance.Load(state).empty() ? Copied(instance.Saved()) : std::vector<NamedTensor>();
  };
  const std::vector<NamedTensor> zeros = loaded(at::zeros({count}, at::kDouble));
  const std::vector<NamedTensor> ones = loaded(at::full({count}, 1, at::kDouble));
  const std::vector<NamedTensor> numbers = loaded(at::arange(count, at::kDouble).add(kFirstNumber));
  if (std::min({zeros.size(), ones.size(), numbers.size()}) != initial.size()) return initial;

  const at::Tensor found = at::full({count}, NAN, at::kDouble);
  for (size_t i = 0; i < initial.size(); ++i) {
    const at::Tensor& shift = zeros[i].tensor;
    if (shift.scalar_type() != at::kDouble || shift.sizes() != initial[i].tensor.sizes()) continue;
    const at::Tensor scale = ones[i].tensor.sub(shift);
    const at::Tensor places = numbers[i].tensor.sub(shift).div(scale).sub(kFirstNumber);
    const at::Tensor is_traced =
        places.sub(places.round())
            .abs()
            .lt(kNearlyWhole)
            .logical_and(places.round().clamp(0, count - 1).eq(places.round()));
    found.put_(places.round().masked_select(is_traced).to(at::kLong),
               initial[i].tensor.sub(shift).div(scale).masked_select(is_traced));
  }
  for (const auto& [i, start] : starts) {
    const at::Tensor values = found.narrow(0, start, state[i].tensor.numel());
    if (values.isnan().any().item<bool>()) continue;
    const auto own = std::ranges::find(initial, state[i].name, &NamedTensor::name);
    (own == initial.end() ? initial.emplace_back(state[i].name) : *own).tensor =
        values.view_as(state[i].tensor);
  }
  return initial;
}

std::vector<NamedTensor> Copied(std::vector<NamedTensor> tensors) {
  for (NamedTensor& entry : tensors) entry.tensor = entry.tensor.detach().clone();
  return tensors;
}

}  // namespace census
