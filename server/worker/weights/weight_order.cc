#include "server/worker/weights/weight_order.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include <absl/strings/match.h>

namespace census {
namespace {

using Node = Dataflow::Node;
using Edge = Dataflow::Edge;

// Coarse enough that another order of rounding gives the same key.
double Coarse(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::abs(value) < 1e-12 ? 0 : std::ldexp(std::rint(fraction * 0x1p24), exponent);
}

class Walk {
 public:
  explicit Walk(const std::vector<Node>& nodes)
      : nodes_(nodes), depths_(nodes.size()), readers_(nodes.size()) {
    for (size_t i = 0; i < nodes.size(); ++i) Measure(static_cast<int>(i));
  }

  // Depth first, without recursion: an unrolled network can be very deep.
  std::vector<int> Parameters() const {
    std::vector<int> order;
    std::vector<bool> seen(nodes_.size());
    for (std::vector<int> stack = {static_cast<int>(nodes_.size()) - 1}; !stack.empty();) {
      const int index = stack.back();
      stack.pop_back();
      if (seen[index]) continue;
      seen[index] = true;
      if (nodes_[index].parameter) order.push_back(index);
      const std::vector<int> operands = Operands(nodes_[index]);
      stack.insert(stack.end(), operands.rbegin(), operands.rend());
    }
    return order;
  }

 private:
  struct Depth {
    // Layers with weights on the longest path, and steps of any kind on it.
    int layers = 0;
    int steps = 0;
    // The last step was elementwise. More such steps are the same one, however they are spelled.
    bool in_activation = false;
    // It is attention's weights: a softmax, perhaps scaled or masked since.
    bool is_softmax = false;
  };

  struct Term {
    int node;
    double factor;
  };

  void Measure(int index) {
    const Node& node = nodes_[index];
    Depth& depth = depths_[index];
    int from_inputs = 0;
    bool has_weight = false;
    for (const Edge& edge : node.operands) {
      ++readers_[edge.node];
      has_weight |= nodes_[edge.node].IsWeight();
      if (!nodes_[edge.node].from_input) continue;
      const Depth& other = depths_[edge.node];
      if (from_inputs++ == 0 ||
          std::tie(other.layers, other.steps) > std::tie(depth.layers, depth.steps))
        depth = other;
    }
    const bool is_affine =
        from_inputs == 1 && (node.IsSum() || node.IsOneOf({"mul", "div", "neg", "rsub"}));
    if (node.IsCopy() || is_affine || !node.from_input) return;
    depth.is_softmax =
        absl::StrContains(node.name, "softmax") || (depth.is_softmax && node.is_pointwise);
    depth.layers += has_weight && !node.is_pointwise ? 1 : 0;
    depth.steps += node.is_pointwise && depth.in_activation ? 0 : 1;
    depth.in_activation = node.is_pointwise;
  }

  // The terms of a sum or the factors of a product, however they are bracketed. One that brings in
  // a weight stays whole, as it does inside a linear layer.
  std::vector<Term> Terms(const Node& whole) const {
    std::vector<Term> terms;
    std::set<int> opened;
    for (std::vector<std::pair<const Node*, double>> open = {{&whole, 1}}; !open.empty();) {
      const auto [node, factor] = open.back();
      open.pop_back();
      for (const Edge& edge : node->operands) {
        const Node& operand = nodes_[edge.node];
        const bool is_second = node->IsSum() && edge.argument == "other";
        const double own =
            is_second ? factor * node->alpha * (node->name == "sub" ? -1 : 1) : factor;
        const bool same_kind = whole.IsSum() ? operand.IsSum() : operand.IsProduct();
        const bool has_weight = std::ranges::any_of(
            operand.operands, [&](const Edge& inner) { return nodes_[inner.node].IsWeight(); });
        if (!same_kind || has_weight || !operand.from_input) {
          terms.push_back({.node = edge.node, .factor = own});
        } else if (opened.insert(edge.node).second) {
          open.emplace_back(&operand, own);
        }
      }
    }
    return terms;
  }

  // Equally deep operands are told apart by their values under weights that treat all alike. First
  // by what stays the same wherever in the sum or product a constant is applied.
  auto Rank(const Term& term, bool in_sum) const {
    const Node& node = nodes_[term.node];
    const Depth& depth = depths_[term.node];
    const double mean = term.factor * node.moments.mean();
    const double size = std::abs(term.factor) * node.moments.root_mean_square();
    const double shape = in_sum ? (size * size) - (mean * mean)
                                : node.moments.mean_magnitude() / std::max(size, 1e-300);
    return std::tuple(node.from_input, depth.layers, depth.steps, Coarse(shape), Coarse(mean),
                      readers_[term.node]);
  }

  std::vector<int> Operands(const Node& node) const {
    std::vector<int> operands;
    if (node.IsSum() || node.IsProduct()) {
      std::vector<Term> terms = Terms(node);
      std::ranges::stable_sort(terms, std::greater(),
                               [&](const Term& term) { return Rank(term, node.IsSum()); });
      for (const Term& term : terms) operands.push_back(term.node);
      return operands;
    }
    std::vector<Edge> edges = node.operands;
    std::ranges::stable_sort(edges, std::greater(), [&](const Edge& edge) {
      // `values @ weights.T` is `weights @ values`, transposed.
      return std::tuple(nodes_[edge.node].from_input || node.name == "return", !node.IsAddend(edge),
                        node.IsMatrixProduct() && depths_[edge.node].is_softmax);
    });
    operands.reserve(edges.size());
    for (const Edge& edge : edges) operands.push_back(edge.node);
    return operands;
  }

  const std::vector<Node>& nodes_;
  std::vector<Depth> depths_;
  std::vector<int> readers_;
};

// The axis of `view` that has this stride.
std::optional<int64_t> AxisWithStride(const at::Tensor& view, int64_t stride) {
  for (int64_t axis = 0; axis < view.dim(); ++axis) {
    if (view.stride(axis) == stride && view.size(axis) > 1) return axis;
  }
  return std::nullopt;
}

class Uses {
 public:
  Uses(const std::vector<Node>& nodes, std::span<const at::Tensor> parameters)
      : nodes_(nodes), parameters_(parameters) {
    for (const Node& node : nodes) {
      if (!node.from_input) continue;
      for (const Edge& edge : node.operands) {
        if (nodes[edge.node].IsWeight()) Note(node, edge);
      }
    }
  }

  WeightUse Of(int node) const {
    const auto found = uses_.find(node);
    WeightUse use = found == uses_.end() ? WeightUse() : found->second;
    use.parameter = nodes_[node].parameter.value_or(0);
    use.is_bias = use.is_bias && !not_only_added_.contains(node);
    return use;
  }

 private:
  void Note(const Node& node, const Edge& edge) {
    const bool is_added =
        node.IsSum() || node.IsAddend(edge) || absl::StrContains(edge.argument, "bias");
    NoteAdded(edge.node, is_added);
    if (node.IsMatrixProduct() && !is_added) {
      const bool is_right = edge.argument == "mat2" || edge.argument == "batch2";
      const int64_t axis = is_right ? edge.view.dim() - 2 : edge.view.dim() - 1;
      NoteContracted(edge.node, edge.view.size(axis) > 1 ? edge.view.stride(axis) : 1);
    } else if (node.name == "convolution" && edge.argument == "weight") {
      NoteContracted(edge.node, 1);
    }
  }

  void NoteAdded(int index, bool is_added) {
    const Node& node = nodes_[index];
    if (node.parameter) {
      uses_[index].is_bias |= is_added;
      if (!is_added) not_only_added_.insert(index);
    }
    if (!noted_.emplace(index, is_added).second) return;
    for (const Edge& edge : node.operands) NoteAdded(edge.node, is_added);
  }

  // `stride` is that of the summed axis, within the storage of node `index`.
  void NoteContracted(int index, int64_t stride) {
    const Node& node = nodes_[index];
    if (node.parameter) {
      WeightUse& use = uses_[index];
      if (std::exchange(use.is_contracted, true) || stride == 1) return;
      use.contracted_axis =
          static_cast<int>(AxisWithStride(parameters_[*node.parameter], stride).value_or(-1));
      return;
    }
    if (node.operands.size() != 1) return;
    // An elementwise result has its operand's layout. A copy is contiguous.
    const at::Tensor& source = node.operands.front().view;
    if (node.IsCopy()) {
      const auto axis = AxisWithStride(source.contiguous(), stride);
      NoteContracted(node.operands.front().node, axis ? source.stride(*axis) : 1);
    } else if (node.is_pointwise) {
      NoteContracted(node.operands.front().node, stride);
    }
  }

  const std::vector<Node>& nodes_;
  std::span<const at::Tensor> parameters_;
  std::map<int, WeightUse> uses_;
  std::set<int> not_only_added_;
  std::set<std::pair<int, bool>> noted_;
};

}  // namespace

std::vector<WeightUse> OrderWeights(const Dataflow& graph, std::span<const at::Tensor> parameters) {
  const Uses uses(graph.nodes(), parameters);
  std::vector<WeightUse> order;
  for (const int node : Walk(graph.nodes()).Parameters()) order.push_back(uses.Of(node));
  return order;
}

}  // namespace census
