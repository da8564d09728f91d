#include "server/worker/tensors/dataflow.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/strip.h>

#include "server/core/shared_input.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr int kMaxTracedOperations = 50'000;

bool HasValues(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() && !tensor.is_meta() && !tensor.is_nested();
}

std::vector<at::Tensor> TensorsIn(const c10::IValue& value) {
  std::vector<at::Tensor> tensors;
  for (const c10::IValue& item : value.isList() ? value.toListRef() : c10::ArrayRef(value)) {
    if (item.isTensor() && HasValues(item.toTensor())) tensors.push_back(item.toTensor());
  }
  return tensors;
}

wire::Moments MomentsOf(const at::Tensor& tensor) {
  const at::Tensor wide = Widen(tensor);
  double sum = 0;
  double magnitudes = 0;
  double squares = 0;
  double non_finite = 0;
  for (const double value : ValuesOf(wide)) {
    if (!std::isfinite(value * value)) {
      non_finite += std::isnan(value) ? 2 : 1;
      continue;
    }
    sum += value;
    magnitudes += std::abs(value);
    squares += value * value;
  }
  const double count = std::max(1.0, static_cast<double>(wide.numel()));
  wire::Moments moments;
  moments.set_mean(sum / count);
  moments.set_mean_magnitude(magnitudes / count);
  moments.set_root_mean_square(std::sqrt(squares / count));
  moments.set_non_finite_share(non_finite / count);
  moments.set_is_boolean(tensor.scalar_type() == at::kBool);
  return moments;
}

double OrderedSum(const at::Tensor& tensor) {
  const at::Tensor wide = Widen(tensor);
  double sum = 0;
  for (uint64_t index = 0; const double value : ValuesOf(wide)) {
    const double weight = FloatAt(0, index++);
    if (std::isfinite(value)) sum += weight * value;
  }
  return sum / std::sqrt(std::max(1.0, static_cast<double>(wide.numel())));
}

// They take a tensor only for its shape or dtype.
bool IgnoresValues(std::string_view name) {
  return name.ends_with("_like") || name.starts_with("new_");
}

bool IsSameLine(const v1::Location& a, const v1::Location& b) {
  return a.line() == b.line() && a.path() == b.path();
}

}  // namespace

Dataflow::Dataflow(std::span<const at::Tensor> inputs, std::span<const at::Tensor> parameters,
                   std::function<v1::Location()> here)
    : here_(std::move(here)) {
  for (const at::Tensor& input : inputs) Add({.name = "input", .from_input = true}, {&input, 1});
  for (int index = 0; const at::Tensor& parameter : parameters) {
    Add({.name = "parameter", .parameter = index++, .from_parameter = true}, {&parameter, 1});
  }
}

Dataflow::Written* Dataflow::Find(const at::Tensor& tensor) {
  const auto found = written_.find(tensor.storage().unsafeGetStorageImpl());
  return found == written_.end() ? nullptr : &found->second;
}

std::optional<double> Dataflow::ConstantNumber(const c10::IValue& value) {
  if (value.isInt() || value.isDouble()) return value.toScalar().toDouble();
  if (!value.isTensor()) return std::nullopt;
  const at::Tensor& tensor = value.toTensor();
  if (!HasValues(tensor) || tensor.numel() != 1) return std::nullopt;
  const Written* written = Find(tensor);
  if (written != nullptr &&
      (nodes_[written->node].from_input || nodes_[written->node].from_parameter))
    return std::nullopt;
  const at::Tensor wide = Widen(tensor);
  return ValuesOf(wide).front();
}

void Dataflow::NoteNumber(std::string_view argument, const c10::IValue& value, Node& node) {
  if (argument != "alpha" && argument != "other" && argument != "exponent" && argument != "self")
    return;
  const std::optional<double> number = ConstantNumber(value);
  if (number && argument == "alpha") node.alpha = *number;
  if (number && argument != "alpha") node.number = number;
}

void Dataflow::Saw(const DispatchedOp& op) {
  std::vector<at::Tensor> results;
  for (const c10::IValue& result : op.results)
    std::ranges::move(TensorsIn(result), std::back_inserter(results));
  if (results.empty()) return;

  Node node{
      .name = std::string(absl::StripSuffix(absl::StripPrefix(op.schema.name(), "aten::"), "_")),
      .is_pointwise = op.is_pointwise};
  bool is_view = false;
  bool has_number = false;
  for (size_t i = 0; i < op.arguments.size() && !IgnoresValues(node.name); ++i) {
    const c10::Argument& formal = op.schema.arguments()[i];
    const c10::IValue& value = op.arguments[i];
    NoteNumber(formal.name(), value, node);
    has_number |= formal.name() == "other" && (!value.isTensor() || value.toTensor().numel() == 1);
    const bool is_written = formal.alias_info() != nullptr && formal.alias_info()->isWrite();
    for (const at::Tensor& tensor : TensorsIn(value)) {
      is_view |= !is_written && tensor.is_alias_of(results.front());
      if (const Written* written = Find(tensor)) {
        node.operands.push_back({.node = written->node,
                                 .argument = formal.name(),
                                 .view = tensor,
                                 .shape = tensor.sizes().vec()});
        node.from_input |= nodes_[written->node].from_input;
        node.from_parameter |= nodes_[written->node].from_parameter;
      }
    }
  }
  if (!is_view) {
    const bool scales = has_number && (node.name == "mul" || node.name == "div");
    Add(std::move(node), results, scales);
  } else if (Written* written = Find(results.front()); written != nullptr && here_) {
    v1::Location location = here_();
    if (written->viewed_at.empty() || !IsSameLine(written->viewed_at.back(), location)) {
      written->viewed_at.push_back(std::move(location));
    }
  }
}

void Dataflow::Return(std::span<const at::Tensor> outputs) {
  Node node{.name = "return"};
  for (const at::Tensor& output : outputs) {
    if (const Written* written = HasValues(output) ? Find(output) : nullptr) {
      node.operands.push_back({.node = written->node, .view = output});
    }
  }
  Add(std::move(node), {});
}

void Dataflow::Add(Node node, std::span<const at::Tensor> results, bool scales) {
  if (!results.empty() && (node.from_input || node.from_parameter))
    node.moments = MomentsOf(results.front());
  if (here_ && trace_.operations_size() < kMaxTracedOperations) AddToTrace(node, results, scales);
  for (const at::Tensor& result : results) {
    if (!HasValues(result)) continue;
    if (node.from_input) value_count_ += result.numel();
    written_.insert_or_assign(result.storage().unsafeGetStorageImpl(),
                              Written{.node = static_cast<int>(nodes_.size()),
                                      .storage = result.storage().getWeakStorageImpl()});
  }
  // Later, only the views of weights are looked at. The others would hold on to much memory.
  for (Edge& edge : node.operands) {
    if (nodes_[edge.node].from_input) edge.view.reset();
  }
  nodes_.push_back(std::move(node));
}

void Dataflow::AddToTrace(const Node& node, std::span<const at::Tensor> results, bool scales) {
  wire::Operation& operation = *trace_.add_operations();
  operation.set_name(node.name);
  operation.set_given(node.name == "input" || node.parameter);
  operation.set_variable(node.from_input || node.from_parameter);
  operation.set_scales(scales);
  if (!operation.given()) *operation.mutable_location() = here_();
  if (node.name.find("empty") == std::string::npos) {
    for (const at::Tensor& result : results) *operation.add_results() = MomentsOf(result);
  }
  for (const Edge& edge : node.operands) {
    wire::Operand& operand = *operation.add_operands();
    operand.set_producer(edge.node);
    // An operation in place has overwritten what it read.
    if (results.empty() || !edge.view.is_alias_of(results.front())) {
      *operand.mutable_moments() = MomentsOf(edge.view);
      operand.set_ordered(OrderedSum(edge.view));
    }
    *operand.mutable_arranged_at() = trace_.operations(edge.node).location();
    for (const v1::Location& location : Find(edge.view)->viewed_at) {
      if (!IsSameLine(location, operation.location())) *operand.mutable_arranged_at() = location;
    }
  }
}

}  // namespace census
