#include "server/worker/comparison/observing.h"

#include <algorithm>
#include <map>
#include <numeric>

#include <ATen/Context.h>
#include <ATen/ops/stack.h>
#include <ATen/record_function.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/result.h"
#include "server/worker/comparison/measures.h"
#include "server/worker/comparison/specimen.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/probe_runner.h"
#include "server/worker/tensors/dataflow.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// Pairs of seeds for a distribution. A model with more weights than kManyWeights gets a quarter.
constexpr int kPairs = 64;
constexpr uint64_t kFurtherSeeds = 6;
constexpr std::string_view kUnderFurtherSeeds = "the output under further seeds";
constexpr int64_t kManyWeights = 100'000;
// Past this root mean square, the last bit of a bfloat16 score moves a softmax by a tenth.
constexpr double kLargeScores = 16;
constexpr double kLargestHalf = 6e4;

// What one instance showed of one aspect.
struct Shown {
  v1::Showing showing;
  std::vector<NamedTensor> arrays;
  std::vector<wire::Observed::Lines> lines;
};
using Pass = std::map<v1::Aspect, Shown>;
// By aspect, and by the name of the array.
using Distributions = std::map<v1::Aspect, std::map<std::string, Distribution>>;

void Append(Specimen::Round round, Shown& shown) {
  if (shown.showing.form().empty()) shown.showing.set_form(round.form);
  if (round.drew_random_numbers) shown.showing.set_drew_random_numbers(true);
  std::ranges::move(round.outputs, std::back_inserter(shown.arrays));
}

// Runs `body`, and notes the lines that it ran and whether the code raised.
bool Show(Shown& shown, absl::FunctionRef<void()> body) {
  WatchLines();
  try {
    body();
  } catch (const Refusal& refusal) {
    if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    *shown.showing.mutable_refusal() = refusal.answer.failure();
  }
  std::ranges::move(TakeLines(), std::back_inserter(shown.lines));
  return !shown.showing.has_refusal();
}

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

class Observing {
 public:
  Observing(Subject& subject, const v1::Arguments& base, const wire::RunRequest& request,
            Groups& groups)
      : subject_(subject),
        base_(base),
        request_(request.observe()),
        is_archive_(IsArchive(request.implementation().form())),
        groups_(groups),
        distributions_left_(request_.distributions()) {}

  void Run() {
    // There is no way back from float64, so these come first.
    groups_.Take("low precision", wire::ProbeGroup::NEED_UNSPECIFIED, [&] {
      for (const v1::Observation& wanted : request_.wanted()) TakeRounded(wanted);
    });
    bool is_promoted = false;
    groups_.Take("float64", wire::ProbeGroup::NEED_LATER_GROUPS, [&] {
      if (request_.by_order()) {
        runner_.emplace(subject_, Device(), base_, is_archive_);
      } else {
        const Promotion promotion;
        subject_.Promote();
      }
      is_promoted = true;
    });
    for (int index = 0; is_promoted && index < request_.wanted_size(); ++index) {
      groups_.Take(absl::StrCat("probe ", index + 1), wire::ProbeGroup::NEED_UNSPECIFIED,
                   [&] { *groups_.report().add_observed() = Take(request_.wanted(index)); });
    }
  }

 private:
  // Fills in the checkpoint, and returns the instance's own layout.
  std::string ChooseWeights(const v1::Observation& wanted, Specimen& specimen, Recipe& recipe,
                            Specimen::Options options) {
    recipe.checkpoint = CheckpointOf(
        specimen.Saved(), [&] { return Specimen(subject_, recipe, options, 1).Saved(); });
    std::string layout = LayoutOf(recipe.checkpoint);
    const v1::Observation& first = request_.wanted(0);
    if (request_.by_order()) return layout;
    // A record has only its first probe's, which holds for all with that layout.
    const auto& given =
        wanted.checkpoint().empty() && wanted.layout() == first.layout() ? first : wanted;
    if (!wanted.layout().empty() &&
        (!given.checkpoint().empty() || given.layout() == LayoutOf({}))) {
      recipe.checkpoint.assign(given.checkpoint().begin(), given.checkpoint().end());
      if (&wanted == &first) first_checkpoint_ = recipe.checkpoint;
      return layout;
    }
    for (v1::Slot& slot : recipe.checkpoint) {
      const auto known = std::ranges::find(first_checkpoint_, slot.name(), &v1::Slot::name);
      if (known != first_checkpoint_.end()) slot.set_fill(known->fill());
    }
    if (&wanted == &first) first_checkpoint_ = recipe.checkpoint;
    return layout;
  }

  Recipe RecipeFor(const v1::PlannedProbe& probe) const {
    return {.probe = probe, .calls = Realise(probe, base_, request_), .is_archive = is_archive_};
  }

  void TakeRounded(const v1::Observation& wanted) {
    const Specimen::Options options = {.precision = wanted.probe().precision()};
    if (options.precision == v1::PRECISION_UNSPECIFIED || request_.for_archive()) return;
    Shown shown;
    Recipe recipe = RecipeFor(wanted.probe());
    Show(shown, [&] {
      Specimen specimen(subject_, recipe, options);
      ChooseWeights(wanted, specimen, recipe, options);
      if (!specimen.Load().empty()) return;
      const HalfProductWatch watch;
      Append(specimen.Call(0, 0), shown);
      shown.showing.set_has_large_scores(HalfProductWatch::saw_one);
    });
    rounded_[wanted.probe().name()] = {std::move(recipe), std::move(shown)};
  }

  Pass MeasureError(const v1::PlannedProbe& probe) {
    const auto found = rounded_.find(probe.name());
    if (found == rounded_.end()) return {};
    auto& [recipe, shown] = found->second;
    if (shown.showing.has_refusal()) return {{v1::ASPECT_PRECISION, shown}};
    Shown exact;
    std::optional<Dataflow> graph;
    const auto observe = [&](Instance& instance, std::span<const at::Tensor> inputs) -> Observer* {
      return probe.inputs() == v1::INPUTS_OUTLIERS ? &graph.emplace(inputs, instance.Parameters())
                                                   : nullptr;
    };
    Show(exact, [&] {
      Specimen specimen(subject_, found->second.first, {});
      if (specimen.Load().empty()) Append(specimen.Call(0, 0, observe), exact);
    });
    // Code that doesn't run in float64 is compared by its float32 values.
    if (exact.showing.has_refusal() && probe.precision() == v1::PRECISION_FLOAT32 &&
        !shown.arrays.empty())
      return {{v1::ASPECT_OUTPUT, shown}};
    if (exact.arrays.empty() || shown.arrays.empty()) return {};
    // Each dtype draws other numbers.
    if (!exact.showing.drew_random_numbers())
      shown.showing.set_error(RelativeError(shown.arrays, exact.arrays, kLargestHalf));
    shown.showing.set_has_large_scores(shown.showing.has_large_scores() && graph &&
                                       HasLargeScores(*graph));
    shown.arrays.clear();
    return {{v1::ASPECT_PRECISION, shown}};
  }

  static void Evaluate(Specimen& specimen, uint64_t seed, Pass& pass) {
    Shown& shown = pass[v1::ASPECT_OUTPUT];
    Append(specimen.Call(0, seed), shown);
    std::ranges::move(specimen.ChangedState(), std::back_inserter(shown.arrays));
  }

  // Two steps, and the gradients of the first. Its calls take `seed` and the two after it.
  void Train(const Recipe& recipe, bool is_nudged, uint64_t seed, Pass& pass) {
    if (recipe.probe.evaluation_only()) return;
    std::optional<Specimen> specimen;
    Shown training;
    const Mode mode = {.training = !request_.for_archive(), .gradients = true};
    bool ran = Show(training, [&] {
      specimen.emplace(subject_, recipe, Specimen::Options{.mode = mode, .is_nudged = is_nudged})
          .Load();
      Append(specimen->Call(0, seed), training);
    });
    if (ran && specimen) {
      Shown& gradient = pass[v1::ASPECT_GRADIENT];
      gradient.showing.set_drew_random_numbers(training.showing.drew_random_numbers());
      Show(gradient, [&] { gradient.arrays = specimen->Gradients(training.arrays); });
      gradient.lines.insert(gradient.lines.end(), training.lines.begin(), training.lines.end());
      ran = mode.training && Show(training, [&] {
              Append(specimen->Call(1, seed + 1), training);
              std::ranges::move(specimen->ChangedState(), std::back_inserter(training.arrays));
            });
    }
    // What no state_dict holds shows only in the next output. Some code runs only in training.
    if (Shown after; ran && specimen) {
      Show(after, [&] {
        specimen->LeaveTraining();
        std::ranges::move(specimen->Call(2, seed + 2).outputs, std::back_inserter(training.arrays));
      });
    }
    if (mode.training) pass[v1::ASPECT_TRAINING] = std::move(training);
  }

  // Shows the aspect again on a new instance, and with it the one that the same calls show.
  Pass Repeat(const Recipe& recipe, v1::Aspect aspect, bool is_nudged, uint64_t seed) {
    Pass pass;
    if (aspect == v1::ASPECT_TRAINING || aspect == v1::ASPECT_GRADIENT) {
      Train(recipe, is_nudged, seed, pass);
    } else if (aspect == v1::ASPECT_INITIALISATION) {
      Show(pass[aspect],
           [&] { pass[aspect].arrays = Specimen(subject_, recipe, {}, seed).Saved(); });
    } else {
      Show(pass[aspect], [&] {
        Specimen specimen(subject_, recipe, {.is_nudged = is_nudged});
        specimen.Load();
        Evaluate(specimen, seed, pass);
      });
    }
    return pass;
  }

  // Under one seed, a few coins can fall alike by luck.
  void AddFurtherSeeds(const Recipe& recipe, v1::Aspect aspect, Shown& shown) {
    if (!shown.showing.drew_random_numbers() || shown.showing.has_refusal()) return;
    std::vector<at::Tensor> parts;
    for (uint64_t seed = 1; seed <= kFurtherSeeds; ++seed) {
      Pass pass = Repeat(recipe, aspect, /*is_nudged=*/false, 3 * seed);
      if (pass[aspect].arrays.empty()) return;
      // Its shape may depend on the seed.
      parts.push_back(Widen(pass[aspect].arrays.front().tensor).nan_to_num(0, 0, 0).abs().sum());
    }
    shown.arrays.push_back({.name = std::string(kUnderFurtherSeeds), .tensor = at::stack(parts)});
  }

  // Adds those of the aspect's arrays, unless they are there.
  void MeasureDistributions(const Recipe& recipe, v1::Aspect aspect, Distributions& distributions) {
    if (distributions.contains(aspect)) return;
    int64_t weights = 0;
    for (const v1::Slot& slot : recipe.checkpoint)
      weights +=
          std::accumulate(slot.shape().begin(), slot.shape().end(), int64_t{1}, std::multiplies());
    for (uint64_t pair = weights > kManyWeights ? kPairs / 4 : kPairs; pair > 0; --pair) {
      Pass second = Repeat(recipe, aspect, /*is_nudged=*/false, (6 * pair) + 3);
      for (const auto& [shown_aspect, first] :
           Repeat(recipe, aspect, /*is_nudged=*/false, 6 * pair)) {
        const std::vector<NamedTensor>& others = second[shown_aspect].arrays;
        for (const NamedTensor& array : first.arrays) {
          const auto twin = std::ranges::find(others, array.name, &NamedTensor::name);
          if (twin != others.end())
            distributions[shown_aspect][array.name].Add(array.tensor, twin->tensor);
        }
      }
    }
  }

  // Builds and calls its instances. Returns nothing for an aspect if the checkpoint doesn't load.
  Pass Exercise(const v1::Observation& wanted, Recipe& recipe, wire::Observed& observed) {
    Pass pass;
    Show(pass[v1::ASPECT_OUTPUT], [&] {
      Specimen specimen(subject_, recipe, {});
      observed.mutable_observation()->set_layout(ChooseWeights(wanted, specimen, recipe, {}));
      if (runner_) {
        v1::PlannedProbe plain = recipe.probe;
        plain.clear_calls();
        recipe.order = runner_->OrderFor(RecipeFor(plain).calls.front().arguments());
      } else {
        Shown& initial = pass[v1::ASPECT_INITIALISATION];
        initial.showing.set_drew_random_numbers(true);
        for (const NamedTensor& entry : specimen.Saved())
          *initial.showing.add_readings() = ReadingOf(entry);
      }
      observed.set_load_error(specimen.Load());
      if (observed.load_error().empty()) Evaluate(specimen, 0, pass);
    });
    if (!observed.load_error().empty()) return {};
    Train(recipe, /*is_nudged=*/false, 0, pass);
    for (auto& [aspect, shown] : pass) {
      if (aspect == v1::ASPECT_OUTPUT || aspect == v1::ASPECT_TRAINING)
        AddFurtherSeeds(recipe, aspect, shown);
    }
    return pass;
  }

  Pass Nudged(const Recipe& recipe) {
    if (!request_.measure_noise() || recipe.probe.precision() != v1::PRECISION_UNSPECIFIED)
      return {};
    Pass pass = Repeat(recipe, v1::ASPECT_OUTPUT, /*is_nudged=*/true, 0);
    Train(recipe, /*is_nudged=*/true, 0, pass);
    return pass;
  }

  static void Read(const Shown& shown, const Shown& nudged, v1::Inputs inputs,
                   v1::Showing& showing) {
    const bool is_gradient = showing.aspect() == v1::ASPECT_GRADIENT;
    for (const NamedTensor& array : shown.arrays) {
      v1::Reading& reading = *showing.add_readings() =
          ReadingOf(array, /*with_values=*/!is_gradient);
      const auto twin = std::ranges::find(nudged.arrays, array.name, &NamedTensor::name);
      if (twin != nudged.arrays.end()) reading.set_noise(Drift(array.tensor, twin->tensor));
      // At a kink, any slope between the two is right. Only a NaN is wrong.
      if (is_gradient && (inputs == v1::INPUTS_ZEROS || inputs == v1::INPUTS_TIES)) {
        reading.set_scale(0);
        std::ranges::fill(*reading.mutable_sums(), 0);
      }
    }
  }

  bool WantsDistribution(const v1::Showing& showing, std::string_view layout) {
    if (!showing.drew_random_numbers() || showing.readings().empty()) return false;
    if (showing.aspect() != v1::ASPECT_INITIALISATION) return distributions_left_-- > 0;
    return !is_archive_ && !layout.empty() && initialisations_left_-- > 0;
  }

  wire::Observed Take(const v1::Observation& wanted) {
    wire::Observed observed;
    v1::Observation& observation = *observed.mutable_observation();
    *observation.mutable_probe() = wanted.probe();
    Recipe recipe = RecipeFor(wanted.probe());
    observed.mutable_calls()->Add(recipe.calls.begin(), recipe.calls.end());
    if (request_.trace()) {
      Trace(wanted, recipe, observed);
      return observed;
    }
    const bool is_wide = wanted.probe().precision() == v1::PRECISION_UNSPECIFIED;
    Pass pass = is_wide ? Exercise(wanted, recipe, observed) : MeasureError(wanted.probe());
    if (!is_wide && !pass.empty()) recipe = rounded_.at(wanted.probe().name()).first;
    if (!request_.by_order())
      observation.mutable_checkpoint()->Add(recipe.checkpoint.begin(), recipe.checkpoint.end());
    Pass nudged = pass.empty() ? Pass() : Nudged(recipe);
    Distributions distributions;
    for (auto& [aspect, shown] : pass) {
      v1::Showing& showing = *observation.add_showings() = shown.showing;
      showing.set_aspect(aspect);
      for (wire::Observed::Lines& lines : shown.lines) {
        lines.set_aspect(aspect);
        *observed.add_lines() = std::move(lines);
      }
      if (showing.has_refusal() || aspect == v1::ASPECT_PRECISION) continue;
      Read(shown, nudged[aspect], wanted.probe().inputs(), showing);
      if (!is_wide || !WantsDistribution(showing, observation.layout())) continue;
      MeasureDistributions(recipe, aspect, distributions);
      for (v1::Reading& reading : *showing.mutable_readings()) {
        const v1::Reading& drawn =
            reading.label() == kUnderFurtherSeeds ? showing.readings(0) : reading;
        distributions[aspect][drawn.label()].Describe(aspect != v1::ASPECT_INITIALISATION, reading);
      }
    }
    return observed;
  }

  void Trace(const v1::Observation& wanted, Recipe& recipe, wire::Observed& observed) {
    Exercise(wanted, recipe, observed);
    Specimen specimen(subject_, recipe, {});
    specimen.Load();
    std::optional<Dataflow> graph;
    const Specimen::Round round = specimen.Call(
        0, 0, [&](Instance& instance, std::span<const at::Tensor> inputs) -> Observer* {
          return &graph.emplace(inputs, instance.Parameters(),
                                [&instance] { return instance.Here(); });
        });
    std::vector<at::Tensor> outputs(round.outputs.size());
    std::ranges::transform(round.outputs, outputs.begin(), &NamedTensor::tensor);
    if (!graph) return;
    graph->Return(outputs);
    *observed.mutable_trace() = graph->trace();
  }

  Subject& subject_;
  const v1::Arguments& base_;
  const wire::ObserveRequest& request_;
  const bool is_archive_;
  Groups& groups_;
  int distributions_left_;
  int initialisations_left_ = request_.initialisations();
  // Says what a slot of the same name gets in later probes.
  Checkpoint first_checkpoint_;
  // Only for weights by order.
  std::optional<ProbeRunner> runner_;
  // By probe, what came of it before the promotion.
  std::map<std::string, std::pair<Recipe, Shown>> rounded_;
};

}  // namespace

void ObservePlanned(Subject& subject, const v1::Arguments& base, const wire::RunRequest& request,
                    Groups& groups) {
  // Memory that nothing wrote then holds NaN on both sides, and not what happened to be there.
  at::Context& context = at::globalContext();
  const absl::Cleanup restore = [&, was_on = context.deterministicAlgorithms(),
                                 warned = context.deterministicAlgorithmsWarnOnly()] {
    context.setDeterministicAlgorithms(was_on, warned);
  };
  context.setDeterministicAlgorithms(true, /*warn_only=*/true);
  context.setDeterministicFillUninitializedMemory(true);
  Observing(subject, base, request, groups).Run();
}

}  // namespace census
