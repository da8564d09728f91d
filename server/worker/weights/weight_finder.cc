#include "server/worker/weights/weight_finder.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/limits.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/tensors.h"
#include "server/worker/weights/checkpoint.h"
#include "server/worker/weights/gradients.h"

namespace census {
namespace {

// What a pass costs for each operation, and for so many values and weights.
constexpr int64_t kCostOfAnOperation = 25;
constexpr int64_t kValuesPerCost = 50;
constexpr int64_t kWeightsPerCost = 10;
// A colouring takes about this many passes for each matrix.
constexpr int64_t kPassesPerMatrix = 6;
constexpr int64_t kMostPasses = 2000;

int64_t CountOf(std::span<const NamedTensor> weights) {
  int64_t count = 0;
  for (const NamedTensor& weight : weights) count += weight.tensor.numel();
  return count;
}

bool IsFinite(const Returned& returned) {
  return std::ranges::all_of(returned.arrays, [](const at::Tensor& array) {
    const at::Tensor wide = Widen(array);
    return std::ranges::none_of(ValuesOf(wide), [](double value) { return std::isnan(value); });
  });
}

}  // namespace

WeightFinder::WeightFinder(Subject& subject, Options options)
    : subject_(subject), options_(options) {
  const Promotion promotion;
  subject_.Promote();
}

std::unique_ptr<Instance> WeightFinder::Construct(const v1::Arguments& arguments, Mode mode,
                                                  uint64_t seed) {
  // An archive is only copied. Its float32 values are widened when used, which shows that they are.
  std::optional<Promotion> promotion;
  if (!options_.is_archive) promotion.emplace();
  subject_.Seed(seed);
  mode.draws_few = true;
  return subject_.Construct(arguments, mode);
}

Returned WeightFinder::Walk(const v1::Arguments& arguments, bool swaps_axes, Known& known) {
  const std::unique_ptr<Instance> instance = Construct(arguments, {}, 0);
  const std::vector<NamedTensor> weights = WeightsOf(*instance, known.order);
  FillAlike(weights, known.order);
  const std::vector<at::Tensor> tensors = TensorsOf(weights);
  const std::vector<at::Tensor> inputs = ProbeInputs(arguments, 1, swaps_axes);
  Dataflow graph(inputs, tensors);
  Returned returned;
  {
    subject_.Seed(0);
    const Promotion promotion(&graph);
    returned = instance->Call(arguments, inputs, "");
  }
  graph.Return(returned.arrays);
  known.order.uses = OrderWeights(graph, tensors);
  known.cost = (kCostOfAnOperation * std::ssize(graph.nodes())) +
               (graph.value_count() / kValuesPerCost) +
               (CountOf(InUse(weights, known.order)) / kWeightsPerCost);
  return returned;
}

// What looks like state may be a count or an index, which can't be just any number.
bool WeightFinder::RunsWithState(const v1::Arguments& arguments, bool swaps_axes,
                                 const WeightOrder& order) {
  try {
    const std::unique_ptr<Instance> instance = Construct(arguments, {}, 0);
    Fill(WeightsOf(*instance, order), order, {});
    const Promotion promotion;
    return IsFinite(instance->Call(arguments, ProbeInputs(arguments, 1, swaps_axes), ""));
  } catch (const Refusal&) {
    return false;
  }
}

const WeightFinder::Known& WeightFinder::Know(const v1::Arguments& arguments, bool swaps_axes) {
  const std::string key = ConstructorIdentity(arguments);
  if (known_.contains(key)) return known_.at(key);
  Known known;
  {
    const std::unique_ptr<Instance> instance = Construct(arguments, {}, 0);
    if (CountOf(WeightsOf(*instance, {})) > limits::kProbedParameters) {
      throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CONSTRUCT,
                    absl::StrCat("it has over ", limits::kProbedParameters, " parameters"));
    }
    const auto buffers = [](Instance& of) {
      std::vector<NamedTensor> saved = of.Saved();
      std::erase_if(saved, std::mem_fn(&NamedTensor::is_parameter));
      return saved;
    };
    for (const v1::Slot& slot :
         CheckpointOf(buffers(*instance), [&] { return buffers(*Construct(arguments, {}, 1)); })) {
      if (slot.fill() != v1::Slot::FILL_UNSPECIFIED) {
        known.order.state.push_back(
            {.name = slot.name(), .is_positive = slot.fill() == v1::Slot::FILL_POSITIVE});
      }
    }
    if (WeightsOf(*instance, known.order).empty()) return known_[key];
  }
  const bool was_finite = IsFinite(Walk(arguments, swaps_axes, known));
  const bool drops_state = !known.order.state.empty() && was_finite &&
                           !RunsWithState(arguments, swaps_axes, known.order);
  if (drops_state) known = {};
  // Values break ties in the order, so matrices must have been filled the right way round.
  if (drops_state || std::ranges::any_of(known.order.uses, [](const WeightUse& use) {
        return use.contracted_axis >= 0;
      }))
    Walk(arguments, swaps_axes, known);
  return known_[key] = std::move(known);
}

const WeightOrder& WeightFinder::OrderFor(const v1::Arguments& arguments) {
  return Know(arguments).order;
}

std::optional<Colouring> WeightFinder::Colour(const v1::Arguments& arguments, bool zero_biases,
                                              bool swaps_axes) {
  // A short sequence shows nearly all roles, at a fraction of the cost.
  std::optional<Colouring> colouring;
  for (const v1::Arguments& shorter : Vary("short", arguments)) {
    try {
      if (const Colouring* known = ColouringFor(shorter, zero_biases, swaps_axes))
        colouring = *known;
      if (!colouring) return std::nullopt;
      break;
    } catch (const Refusal& refusal) {
      if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    }
  }
  const Known& known = Know(arguments, swaps_axes);
  const int64_t passes = std::min(options_.budget / std::max<int64_t>(known.cost, 1), kMostPasses);
  const auto matrices = std::ranges::count(known.order.uses, true, &WeightUse::is_contracted);
  if (known.order.uses.empty() || passes < kPassesPerMatrix * (matrices + 2)) return std::nullopt;

  Gradients gradients(
      subject_, [&] { return Construct(arguments, {}, 0); }, known.order, arguments, swaps_axes);
  const bool is_new = !colouring;
  if (is_new) colouring.emplace(KindsOf(gradients.weights(), known.order, zero_biases));
  const auto gradient_at = std::ref(gradients);
  const bool is_done = colouring->Refine(gradient_at, static_cast<int>(passes)) &&
                       (!is_new || colouring->ChooseScale(gradient_at));
  return is_done ? std::move(colouring) : std::nullopt;
}

const Colouring* WeightFinder::ColouringFor(const v1::Arguments& arguments, bool zero_biases,
                                            bool swaps_axes) {
  const std::string key = absl::StrCat(zero_biases ? "no biases " : "",
                                       swaps_axes ? "swapped " : "", ArgumentsIdentity(arguments));
  if (!colourings_.contains(key)) {
    std::optional<Colouring> colouring = Colour(arguments, zero_biases, swaps_axes);
    colourings_[key] = std::move(colouring);
  }
  const std::optional<Colouring>& colouring = colourings_.at(key);
  return colouring ? &*colouring : nullptr;
}

}  // namespace census
