#include "server/worker/weights/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/battery.h"
#include "server/core/shared_input.h"
#include "server/worker/formats/subject.h"

namespace census {
namespace {

constexpr size_t kMaxRepackedMatrices = 6;

class Stream {
 public:
  explicit Stream(uint64_t id) : id_(id) {}

  at::Tensor Take(int64_t count, double scale) {
    at::Tensor values = at::empty({count}, at::kDouble);
    for (double& value : std::span(values.mutable_data_ptr<double>(), count))
      value = scale * FloatAt(id_, position_++);
    return values;
  }

 private:
  uint64_t id_;
  uint64_t position_ = 0;
};

bool IsReplaceable(const at::Tensor& parameter) {
  return parameter.is_floating_point() && parameter.numel() > 0 &&
         parameter.layout() == at::kStrided && !parameter.is_meta();
}

// Its values can be written where they are, without any operation.
bool IsPlain(const at::Tensor& parameter) {
  return parameter.scalar_type() == at::kDouble && parameter.is_cpu() &&
         parameter.is_contiguous() && !parameter.unsafeGetTensorImpl()->is_python_dispatch();
}

bool IsMatrix(const at::Tensor& parameter, const WeightUse& use) {
  return use.is_contracted ||
         std::ranges::count_if(parameter.sizes(), [](int64_t size) { return size > 1; }) > 1;
}

// Its rows are outputs, and each row has this many inputs.
int64_t FanIn(const at::Tensor& matrix, const WeightUse& use) {
  if (use.contracted_axis >= 0) return matrix.size(use.contracted_axis);
  return matrix.dim() < 2 ? matrix.numel() : matrix.numel() / matrix.size(0);
}

// Lays rows of outputs out as the parameter stores them.
at::Tensor Orient(const at::Tensor& rows, const at::Tensor& parameter, const WeightUse& use) {
  if (use.contracted_axis < 0) return rows;
  const std::vector<int64_t> sizes = parameter.movedim(use.contracted_axis, -1).sizes().vec();
  return rows.reshape(sizes).movedim(-1, use.contracted_axis);
}

void Assign(const at::Tensor& parameter, const at::Tensor& values) {
  if (IsPlain(parameter) && IsPlain(values) && parameter.numel() == values.numel()) {
    std::memmove(parameter.mutable_data_ptr(), values.const_data_ptr(), values.nbytes());
    return;
  }
  const at::Tensor shaped = values.reshape(parameter.sizes()).to(parameter.device());
  if (parameter.scalar_type() == at::kDouble) {
    // In place, for the sake of views that the constructor took.
    parameter.variable_data().copy_(shaped);
  } else {
    parameter.set_data(shaped.contiguous());
  }
}

std::optional<size_t> BiasOf(size_t matrix, int64_t rows, std::span<const at::Tensor> parameters,
                             std::span<const WeightUse> order) {
  const size_t next = matrix + 1;
  const bool fits = next < order.size() && order[next].is_bias &&
                    parameters[order[next].parameter].numel() == rows;
  return fits ? std::optional(next) : std::nullopt;
}

// Stored as [groups, blocks, rest], where the canonical order is [blocks, groups, rest].
std::vector<int64_t> RowOrder(int64_t rows, std::span<const int> blocks, int64_t groups) {
  const int64_t block_rows = rows / std::ssize(blocks);
  const int64_t rest = block_rows / groups;
  std::vector<int64_t> order;
  for (int64_t group = 0; group < groups; ++group) {
    for (const int block : blocks) {
      for (int64_t row = 0; row < rest; ++row)
        order.push_back(((block - 1) * block_rows) + (group * rest) + row);
    }
  }
  return order;
}

void AddRepackings(size_t weight, int64_t rows, int parts, int heads,
                   std::vector<Repacking>& found) {
  std::vector<int> blocks(parts);
  std::iota(blocks.begin(), blocks.end(), 1);
  const int64_t block_rows = rows / parts;
  const auto add = [&](int64_t groups, std::string_view how) {
    found.push_back(
        {.weight = weight,
         .rows = RowOrder(rows, blocks, groups),
         .description = absl::StrCat("weight ", weight + 1, " with its ", parts, " blocks ", how)});
  };
  if (heads > 1 && block_rows % heads == 0) add(heads, "interleaved by head");
  if (block_rows > 1) add(block_rows, "interleaved by row");
  while (std::ranges::next_permutation(blocks).found)
    add(1, "in the order " + absl::StrJoin(blocks, ", "));
}

}  // namespace

WeightPlan PlanAlike(std::span<const at::Tensor> parameters, std::span<const WeightUse> uses) {
  WeightPlan plan;
  std::vector<WeightUse> by_parameter(parameters.size());
  for (const WeightUse& use : uses)
    by_parameter.at(use.parameter).contracted_axis = use.contracted_axis;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const at::Tensor& parameter = parameters[i];
    if (!IsReplaceable(parameter)) continue;
    const WeightUse& use = by_parameter[i];
    const double fan_in = IsMatrix(parameter, use) ? static_cast<double>(FanIn(parameter, use)) : 1;
    const at::Tensor rows =
        Stream(battery::kMatrixStream).Take(parameter.numel(), 1 / std::sqrt(fan_in));
    plan.entries.push_back({.index = i, .values = Orient(rows, parameter, use)});
  }
  return plan;
}

WeightPlan PlanByOrder(std::span<const at::Tensor> parameters, std::span<const WeightUse> order,
                       const WeightChoice& choice) {
  if (std::ranges::any_of(
          order, [&](const WeightUse& use) { return use.parameter >= std::ssize(parameters); }))
    throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CONSTRUCT, "its parameters vary between instances");
  WeightPlan plan{.shift_of_others = choice.shift_of_others};
  Stream matrices(battery::kMatrixStream);
  Stream vectors(battery::kVectorStream);
  const std::optional<Repacking>& repacking = choice.repacking;
  for (size_t i = 0; i < order.size(); ++i) {
    const WeightUse& use = order[i];
    const at::Tensor& parameter = parameters[use.parameter];
    if (!IsReplaceable(parameter)) continue;
    at::Tensor& values = plan.entries.emplace_back(use.parameter).values;
    const bool is_matrix = IsMatrix(parameter, use);
    const int64_t count = parameter.numel();
    const int64_t fan_in = is_matrix ? FanIn(parameter, use) : 1;
    if (!is_matrix && use.is_bias && choice.zero_biases) {
      values = at::zeros({count}, at::kDouble);
      continue;
    }
    Stream& stream = is_matrix ? matrices : vectors;
    values = stream.Take(count, 1 / std::sqrt(static_cast<double>(fan_in)));
    const int64_t rows = count / fan_in;
    if (repacking && rows == std::ssize(repacking->rows) &&
        (i == repacking->weight || i == BiasOf(repacking->weight, rows, parameters, order))) {
      values = values.view({rows, fan_in}).index_select(0, at::tensor(repacking->rows, at::kLong));
    }
    values = Orient(values, parameter, use);
  }
  return plan;
}

void Apply(const WeightPlan& plan, std::span<const at::Tensor> tensors) {
  const at::NoGradGuard no_grad;
  std::vector<bool> replaced(tensors.size());
  for (const auto& [index, values] : plan.entries) {
    Assign(tensors[index], values);
    replaced[index] = true;
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!replaced[i] && IsReplaceable(tensors[i]))
      Assign(tensors[i], tensors[i].to(at::kDouble).add(plan.shift_of_others));
  }
}

std::pair<at::Tensor, at::Tensor> InOrder(std::span<const at::Tensor> tensors,
                                          std::span<const WeightUse> order) {
  std::vector<at::Tensor> matrices = {at::zeros({0}, at::kDouble)};
  std::vector<at::Tensor> vectors = matrices;
  for (const WeightUse& use : order) {
    const at::Tensor& tensor = tensors[use.parameter];
    if (!IsReplaceable(tensor)) continue;
    (IsMatrix(tensor, use) ? matrices : vectors)
        .push_back(
            (use.contracted_axis < 0 ? tensor : tensor.movedim(use.contracted_axis, -1)).flatten());
  }
  return {at::cat(matrices), at::cat(vectors)};
}

std::vector<Repacking> Repackings(std::span<const at::Tensor> parameters,
                                  std::span<const WeightUse> order, int heads) {
  std::vector<Repacking> found;
  for (size_t i = 0, matrices = 0; i < order.size() && matrices < kMaxRepackedMatrices; ++i) {
    const at::Tensor& parameter = parameters[order[i].parameter];
    if (!IsReplaceable(parameter) || !order[i].is_split) continue;
    ++matrices;
    const int64_t rows = parameter.numel() / FanIn(parameter, order[i]);
    for (const int parts : {3, 2}) {
      if (rows % parts == 0) AddRepackings(i, rows, parts, heads, found);
    }
  }
  return found;
}

}  // namespace census
