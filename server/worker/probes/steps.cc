#include "server/worker/probes/steps.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <set>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/probes.h"

namespace census {
namespace {

using Node = Dataflow::Node;
using Edge = Dataflow::Edge;
using Step = v1::Portrait::Step;

constexpr size_t kMostSteps = 24;
constexpr std::string_view kLinear = "a linear layer";
constexpr std::string_view kLayerNorm = "layer norm";
constexpr std::string_view kState = "a saved buffer";

// By a part of the operation's name. The first that matches counts.
constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"log_softmax", "log-softmax"},
    {"softmax", "softmax"},
    {"batch_norm", "batch norm"},
    {"group_norm", "group norm"},
    {"vector_norm", "an L2 norm"},
    {"gelu", "GELU"},
    {"silu", "SiLU"},
    {"leaky_relu", "leaky ReLU"},
    {"prelu", "PReLU"},
    {"relu", "ReLU"},
    {"elu", "ELU"},
    {"hardswish", "hard swish"},
    {"hardsigmoid", "hard sigmoid"},
    {"hardtanh", "clamping"},
    {"sigmoid", "sigmoid"},
    {"tanh", "tanh"},
    {"softplus", "softplus"},
    {"mish", "Mish"},
    {"glu", "GLU"},
    {"avg_pool", "average pooling"},
    {"max_pool", "max pooling"},
    {"upsample", "resampling"},
    {"grid_sampler", "sampling at coordinates"},
    {"fft", "a Fourier transform"},
    {"cumsum", "a cumulative sum"},
    {"topk", "top-k"},
    {"embedding", "an embedding"},
    {"im2col", "unfolding"},
    {"trilinear", "a bilinear layer"},
});
// By its whole name.
constexpr auto kShortNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"exp", "exp"},
    {"log", "log"},
    {"erf", "erf"},
    {"sin", "sine"},
    {"cos", "cosine"},
    {"abs", "abs"},
    {"mean", "a mean"},
    {"sum", "a sum"},
    {"max", "a maximum"},
    {"amax", "a maximum"},
    {"sort", "sorting"},
    {"roll", "a shift"},
    {"std", kLayerNorm},
});

bool IsNear(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

class Reader {
 public:
  Reader(const Dataflow& graph, const CallContext& context)
      : graph_(graph), nodes_(graph.nodes()), context_(context), facts_(nodes_.size()) {}

  Steps Run() && {
    if (nodes_.back().operands.empty()) return {};
    facts_[nodes_.back().operands.front().node].is_needed = true;
    for (size_t index = nodes_.size(); index-- > 0;) {
      for (const Edge& edge : nodes_[index].operands)
        facts_[edge.node].is_needed |= facts_[index].is_needed;
    }
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (facts_[index].is_needed && nodes_[index].from_input) Read(index);
    }
    for (Facts& facts : facts_) {
      if (facts.step.name() == kLayerNorm && !facts.has_bias)
        *facts.step.mutable_name() += " without a bias";
    }
    Steps found{.projected_inputs = static_cast<int>(projected_.size()),
                .has_residual = has_residual_};
    for (int linear_layers = 0; const Facts& facts : facts_) {
      if (facts.step.name().empty() || facts.is_part_of_a_norm) continue;
      // Projections side by side are one step, as they are where one matrix packs them.
      if (facts.step.name() == kLinear &&
          std::exchange(linear_layers, facts.layers) == facts.layers)
        continue;
      const auto same = std::ranges::find(found.steps.rbegin(), found.steps.rend(),
                                          facts.step.name(), &Step::name);
      const bool is_new = same == found.steps.rend();
      if (is_new || (same != found.steps.rbegin() && found.steps.size() < kMostSteps))
        found.steps.push_back(facts.step);
    }
    const auto linear = std::ranges::find(found.steps, kLinear, &Step::name);
    if (linear != found.steps.end()) linear->add_manners()->set_name(Biases());
    return found;
  }

 private:
  struct Facts {
    bool is_needed = false;
    // The matrices on the longest path to it, and the inputs that reach it through none.
    int layers = 0;
    std::set<int> raw_inputs;
    Step step;
    // The norm whose divisor or result it is. A product with it is no step of its own.
    std::optional<int> norm;
    bool is_part_of_a_norm = false;
    bool has_bias = false;
    // It multiplies by an array that is neither learned nor an activation.
    bool is_by_a_table = false;
  };

  std::vector<int> Activations(int index) const {
    std::vector<int> found;
    for (const Edge& edge : nodes_[index].operands) {
      if (nodes_[edge.node].from_input && !nodes_[index].IsAddend(edge)) found.push_back(edge.node);
    }
    return found;
  }

  // Whether an input that reaches it through no matrix goes through one elsewhere.
  bool IsProjected(int index) const {
    return std::ranges::any_of(facts_[index].raw_inputs,
                               [&](int input) { return projected_.contains(input); });
  }

  // Whether a weight comes from a buffer, and not from a parameter.
  bool IsState(int index) const {
    while (!nodes_[index].parameter) index = WeightOf(nodes_[index], /*or_addend=*/true)->node;
    return nodes_[index].parameter >= context_.parameter_count;
  }

  // The first among its operands.
  const Edge* WeightOf(const Node& node, bool or_addend = false) const {
    const auto weight = std::ranges::find_if(node.operands, [&](const Edge& edge) {
      return nodes_[edge.node].IsWeight() && (or_addend || !node.IsAddend(edge));
    });
    return weight == node.operands.end() ? nullptr : &*weight;
  }

  // The fit's own doing, before the first line of the code has run.
  bool MovesAnInputIntoItsRange(int index) const {
    const auto& operations = graph_.trace().operations();
    const auto first = std::ranges::find_if(
        operations, [](const auto& operation) { return operation.location().line() > 0; });
    return first != operations.end() && index < first - operations.begin() &&
           nodes_[index].IsOneOf({"sigmoid", "abs", "cumsum"});
  }

  Step At(int index, std::string_view name) const {
    Step step;
    step.set_name(name);
    if (index < graph_.trace().operations_size())
      *step.mutable_location() = graph_.trace().operations(index).location();
    return step;
  }

  void Read(int index) {
    const Node& node = nodes_[index];
    Facts& facts = facts_[index];
    const std::vector<int> activations = Activations(index);
    if (node.name == "input") facts.raw_inputs = {index};
    for (const int operand : activations) {
      facts.layers = std::max(facts.layers, facts_[operand].layers);
      facts.raw_inputs.insert(facts_[operand].raw_inputs.begin(), facts_[operand].raw_inputs.end());
    }
    if (node.IsMatrixProduct() || node.name == "convolution") {
      ReadProduct(index, activations.size());
    } else if (node.IsOneOf({"sqrt", "rsqrt"}) ||
               (node.name == "pow" && std::abs(node.number.value_or(0)) == 0.5)) {
      ReadNorm(index);
    } else if (node.name == "cat" && WeightOf(node) != nullptr) {
      facts.step = At(index, "learned tokens");
    } else if (node.IsSum()) {
      ReadSum(index, activations);
    } else if (node.IsOneOf({"mul", "div", "reciprocal", "clamp_min"}) || node.IsCopy()) {
      ReadElementwise(index, activations);
    } else if (!MovesAnInputIntoItsRange(index)) {
      ReadByName(index);
    }
  }

  void ReadElementwise(int index, const std::vector<int>& activations) {
    const Node& node = nodes_[index];
    Facts& facts = facts_[index];
    for (const int operand : activations) {
      if (facts_[operand].norm) facts.norm = facts_[operand].norm;
    }
    if (facts.norm || !node.IsOneOf({"mul", "div"})) return;
    if (const Edge* weight = WeightOf(node))
      facts.step = At(index, IsState(weight->node) ? kState : "a learned scale");
    // An input that no matrix takes, such as a mask or angles.
    const auto is_table = [&](int operand) {
      return facts_[operand].layers == 0 && !IsProjected(operand);
    };
    const bool is_of_two = activations.size() == 2 && activations[0] != activations[1] &&
                           (facts.layers == 0 || !std::ranges::any_of(activations, is_table));
    facts.is_by_a_table =
        node.IsProduct() && !is_of_two && !node.number && WeightOf(node) == nullptr;
    if (is_of_two)
      facts.step = At(index, node.IsProduct() ? "an elementwise product" : "a division");
  }

  void ReadByName(int index) {
    const std::string& name = nodes_[index].name;
    Facts& facts = facts_[index];
    const auto* whole =
        std::ranges::find(kShortNames, name, &decltype(kShortNames)::value_type::first);
    const auto* part = std::ranges::find_if(
        kNames, [&](const auto& known) { return absl::StrContains(name, known.first); });
    if (whole == kShortNames.end() && part == kNames.end()) return;
    facts.step = At(index, whole != kShortNames.end() ? whole->second : part->second);
    if (name == "std" || absl::StrContains(name, "vector_norm")) facts.norm = index;
    if (facts.step.name() == "softmax") ReadScores(index);
  }

  void ReadProduct(int index, size_t activations) {
    const Node& node = nodes_[index];
    Facts& facts = facts_[index];
    const Edge* weight = WeightOf(node);
    if (weight == nullptr) {
      facts.step = At(index, activations > 1 ? "a product of activations" : "a fixed linear map");
      return;
    }
    ++facts.layers;
    // Mixed inputs would make cross-attention of a mask that is added to the scores.
    if (facts.layers == 1) projected_.merge(facts.raw_inputs);
    facts.raw_inputs.clear();
    facts.has_bias = std::ranges::any_of(node.operands, [&](const Edge& edge) {
      return nodes_[edge.node].IsWeight() && (node.IsAddend(edge) || edge.argument == "bias");
    });
    facts.step = At(index, kLinear);
    const auto kernel = std::span(weight->shape).subspan(std::min<size_t>(2, weight->shape.size()));
    if (node.name == "convolution" &&
        std::ranges::any_of(kernel, [](int64_t n) { return n > 1; })) {
      const bool is_depthwise =
          weight->shape[0] > 1 && weight->shape[1] == 1 && node.operands.front().shape.at(1) > 1;
      facts.step.set_name(is_depthwise ? "a depthwise convolution" : "a convolution");
      facts.step.add_manners()->set_name("with a kernel of " + absl::StrJoin(kernel, "x"));
    }
  }

  void ReadSum(int index, const std::vector<int>& activations) {
    has_residual_ |= facts_[index].layers > 0 && std::ranges::any_of(activations, [&](int term) {
                       return facts_[term].layers == 0 && IsProjected(term);
                     });
    if (nodes_[index].number) facts_[index].norm = facts_[activations.front()].norm;
    const Edge* weight = WeightOf(nodes_[index]);
    if (weight == nullptr) return;
    // A matrix product of weights alone is a recurrent layer's first state.
    if (nodes_[weight->node].IsMatrixProduct()) return;
    if (IsState(weight->node)) {
      facts_[index].step = At(index, kState);
      return;
    }
    if (std::ranges::count_if(weight->shape, [](int64_t size) { return size > 1; }) > 1) {
      facts_[index].step = At(index, "a learned table");
      return;
    }
    int source = activations.front();
    while (nodes_[source].IsCopy()) source = Activations(source).front();
    facts_[facts_[source].norm.value_or(source)].has_bias = true;
  }

  // What is under a root.
  struct Radicand {
    // The operations from the root back to the values whose squares were added up.
    std::vector<int> parts;
    // The name of the operation that adds them. Empty if none does.
    std::string reduction;
    std::optional<double> epsilon;
    bool is_centred = false;
  };

  std::vector<int> MeansOf(const std::vector<int>& values) const {
    std::vector<int> means;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (nodes_[index].name == "mean" && Activations(index) == values) means.push_back(index);
    }
    return means;
  }

  Radicand RadicandOf(int root) const {
    Radicand found;
    for (std::vector<int> open = Activations(root); !open.empty();) {
      const int part = open.front();
      const Node& node = nodes_[part];
      open = Activations(part);
      const bool is_reduced = !found.reduction.empty();
      const bool subtracts = is_reduced && node.name == "sub" && nodes_[open.back()].name == "mean";
      if (subtracts || node.IsOneOf({"var", "var_mean"})) {
        std::ranges::copy(MeansOf({open.front()}), std::back_inserter(found.parts));
        found.reduction = "mean";
        found.is_centred = true;
        break;
      }
      const bool is_square = node.name == "pow" || (open.size() == 2 && open[0] == open[1]);
      if (node.IsOneOf({"mean", "sum"})) {
        found.reduction = node.name;
      } else if (!is_square && (is_reduced || !node.number)) {
        break;
      } else if (node.name == "add") {
        found.epsilon = node.number;
      }
      found.parts.push_back(part);
    }
    return found;
  }

  void ReadNorm(int index) {
    const auto [parts, reduction, epsilon, is_centred] = RadicandOf(index);
    Facts& facts = facts_[index];
    if (reduction.empty()) {
      facts.step = At(index, "a square root");
      return;
    }
    const std::string_view uncentred = reduction == "sum" ? "an L2 norm" : "RMS norm";
    facts.step = At(index, is_centred ? kLayerNorm : uncentred);
    facts.norm = index;
    for (const int part : parts) facts_[part].is_part_of_a_norm = true;
    *facts.step.add_manners() =
        At(index, epsilon ? std::format("with eps {:g}", *epsilon) : "with no eps under the root");
  }

  // What elementwise operations do to the scores, the queries and the keys.
  struct Scaling {
    double factor = 1;
    int scaled_at = 0;
    std::vector<int> tables;
  };

  // Goes back through such operations on one activation, and returns what is before them.
  int Unscaled(int index, Scaling& scaling) const {
    auto& [factor, scaled_at, tables] = scaling;
    for (;;) {
      const Node& node = nodes_[index];
      const std::vector<int> activations = Activations(index);
      const bool is_scaling = node.IsOneOf({"mul", "div"});
      const bool passes = is_scaling || node.IsSum() || node.IsCopy() ||
                          node.IsOneOf({"neg", "cat", "stack", "masked_fill", "where"});
      if (!passes || facts_[index].norm) return index;
      if (is_scaling && WeightOf(node) != nullptr) factor = NAN;
      // Queries that are scaled in place share their storage with the keys.
      if (is_scaling && node.number && index != scaled_at) {
        factor *= std::abs(node.IsProduct() ? *node.number : 1 / *node.number);
        scaled_at = index;
      }
      if (facts_[index].is_by_a_table) tables.push_back(index);
      // A mask or a table of angles may be an input too, but has been through no matrix.
      index = std::ranges::max(activations, {}, [&](int operand) {
        return std::pair(facts_[operand].layers, nodes_[operand].name != "input");
      });
    }
  }

  // How the scores before a softmax come about, if they are a product of activations.
  void ReadScores(int softmax) {
    Scaling scaling{.scaled_at = softmax};
    const int product = Unscaled(Activations(softmax).front(), scaling);
    const Node& node = nodes_[product];
    if (!node.IsMatrixProduct() || Activations(product).size() < 2) return;
    scaling.tables.clear();
    for (const int operand : Activations(product)) Unscaled(operand, scaling);
    if (scaling.tables.size() == 2)
      facts_[scaling.tables[0]].step = At(scaling.tables[0], "a rotation by position");
    const double factor = scaling.factor * node.alpha;

    const std::vector<int64_t>& right = node.operands.back().shape;
    if (right.size() < 2) return;
    const int64_t inner = right[right.size() - 2];
    Step& step = facts_[softmax].step;
    const bool is_between_channels = inner % probes::kLongLength == 0;
    if (is_between_channels) *step.add_manners() = At(product, "between channels");
    if (context_.tells_heads && right.size() == 3 && context_.input.dim() > 2) {
      if (right[0] == context_.input.size(0)) *step.add_manners() = At(product, "with one head");
      if (right[0] > context_.input.size(0) && right[0] % probes::kLongLength != 0)
        *step.add_manners() = At(product, "with several heads");
    }
    if (std::isnan(factor)) return;
    const auto is_root_of = [&](int64_t size) {
      return IsNear(factor, 1 / std::sqrt(static_cast<double>(size)));
    };
    std::string manner = std::format("scaled by {:.3g}", factor);
    if (context_.input.dim() > 1 &&
        (is_root_of(context_.input.size(-1)) || is_root_of(context_.input.size(1))))
      manner = "scaled by the model's width";
    if (is_root_of(inner) && !is_between_channels) manner = "scaled by the head's width";
    if (IsNear(factor, 1)) manner = "unscaled";
    *step.add_manners() = At(scaling.scaled_at, manner);
  }

  // In the words that the references' names use.
  std::string Biases() const {
    std::vector<const Facts*> layers;
    for (const Facts& facts : facts_) {
      if (facts.step.name() == kLinear) layers.push_back(&facts);
    }
    const auto with_bias = std::ranges::count_if(layers, &Facts::has_bias);
    if (with_bias == 0) return "without biases";
    if (with_bias == std::ssize(layers)) return "with biases";
    const bool is_last_only =
        with_bias == 1 && layers.back()->has_bias && layers.back()->layers > 1;
    return is_last_only ? "with an output bias only" : "with biases on some layers";
  }

  const Dataflow& graph_;
  const std::vector<Node>& nodes_;
  const CallContext& context_;
  std::vector<Facts> facts_;
  std::set<int> projected_;
  bool has_residual_ = false;
};

}  // namespace

Steps StepsOf(const Dataflow& graph, const CallContext& context) {
  return Reader(graph, context).Run();
}

}  // namespace census
