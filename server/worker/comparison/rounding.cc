#include "server/worker/comparison/rounding.h"

#include <algorithm>

#include <ATen/record_function.h>

#include "server/worker/tensors/dataflow.h"

namespace census {
namespace {

// Past this root mean square, the last bit of a bfloat16 score moves a softmax by a tenth.
constexpr double kLargeScores = 16;
constexpr double kLargestHalf = 6e4;

// While it lives, notices a batched matrix product in half precision, as written-out attention has.
struct HalfProductWatch {
  static inline bool saw_one = false;

  static std::unique_ptr<at::ObserverContext> See(const at::RecordFunction& op) {
    const at::RecordFunctionGuard unwatched(false);
    // Attention's weights are at most 1, so their product with the values is no such one.
    const auto is_large_half = [](const c10::IValue& value) {
      return value.isTensor() && value.toTensor().element_size() == 2 &&
             value.toTensor().numel() > 0 && value.toTensor().abs().max().item<double>() > 1;
    };
    if (std::string_view(op.name()).ends_with("bmm") &&
        std::ranges::count_if(op.inputs(), is_large_half) > 1)
      saw_one = true;
    return nullptr;
  }

  HalfProductWatch() { saw_one = false; }
  HalfProductWatch(const HalfProductWatch&) = delete;
  HalfProductWatch& operator=(const HalfProductWatch&) = delete;
  ~HalfProductWatch() { at::removeCallback(handle); }

  at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(See).needsInputs(true));
};

bool HasLargeScores(const Dataflow& graph) {
  return std::ranges::any_of(graph.nodes(), [&](const Dataflow::Node& node) {
    const auto is_activation = [&](const Dataflow::Edge& edge) {
      return graph.nodes()[edge.node].from_input;
    };
    return node.name.ends_with("mm") && std::ranges::count_if(node.operands, is_activation) > 1 &&
           node.moments.root_mean_square() > kLargeScores;
  });
}

// Without a backward pass, the outputs still count.
void AddGradients(Specimen& specimen, const v1::PlannedProbe& probe, Shown& shown) {
  if (!ModeOfRounded(probe).gradients) return;
  IsAccepted([&] {
    std::ranges::move(specimen.Gradients(shown.arrays), std::back_inserter(shown.arrays));
  });
}

}  // namespace

void EvaluateRounded(Specimen& specimen, const v1::PlannedProbe& probe, Shown& shown) {
  const HalfProductWatch watch;
  shown.Append(specimen.Call(0, 0));
  shown.showing.set_has_large_scores(HalfProductWatch::saw_one);
  AddGradients(specimen, probe, shown);
}

Pass MeasureError(Subject& subject, const Recipe& recipe, Shown rounded) {
  if (rounded.showing.has_refusal()) return {{v1::ASPECT_PRECISION, rounded}};
  Shown exact;
  std::optional<Dataflow> graph;
  const auto observe = [&](Instance& instance, std::span<const at::Tensor> inputs) -> Observer* {
    return recipe.probe.inputs() == v1::INPUTS_OUTLIERS
               ? &graph.emplace(inputs, instance.Parameters())
               : nullptr;
  };
  exact.Watch([&] {
    Specimen specimen(subject, recipe, {.mode = ModeOfRounded(recipe.probe)});
    if (!specimen.Load().empty()) return;
    exact.Append(specimen.Call(0, 0, observe));
    AddGradients(specimen, recipe.probe, exact);
  });
  // Code that doesn't run in float64 is compared by its float32 values.
  if (exact.showing.has_refusal() && recipe.probe.precision() == v1::PRECISION_FLOAT32 &&
      !rounded.arrays.empty())
    return {{v1::ASPECT_OUTPUT, rounded}};
  if (exact.arrays.empty() || rounded.arrays.empty()) return {};
  // Each dtype draws other numbers, so of random results only an overflow tells.
  rounded.showing.set_error(exact.showing.drew_random_numbers()
                                ? Overflow(rounded.arrays)
                                : RelativeError(rounded.arrays, exact.arrays, kLargestHalf));
  rounded.showing.set_has_large_scores(rounded.showing.has_large_scores() && graph &&
                                       HasLargeScores(*graph));
  rounded.arrays.clear();
  return {{v1::ASPECT_PRECISION, rounded}};
}

}  // namespace census
