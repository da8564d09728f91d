#include "server/worker/comparison/observing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <ATen/Context.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/result.h"
#include "server/core/showings.h"
#include "server/worker/comparison/passes.h"
#include "server/worker/comparison/rounding.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/dataflow.h"
#include "server/worker/weights/weight_finder.h"

namespace census {
namespace {

// Pairs of seeds for a distribution. They are few for a model of many weights, and after the first
// distributions of a request, which are those of its plainest probes.
constexpr uint64_t kPairs = 64;
constexpr uint64_t kFewPairs = 16;
constexpr int64_t kManyWeights = 100'000;
constexpr int kThoroughDistributions = 8;
// So many tell two chances apart that differ by four in a hundred.
constexpr int kMostOutcomes = 1024;
constexpr int kOutcomesPerRequest = 1536;
// As in WeightFinder. Planned probes are wider than those of a family.
constexpr int64_t kBudget = 20'000'000;
constexpr const char* kTooLargeForRoles = "the roles of its weights could not be found";

// Equal for recipes whose instances start alike.
std::string ConstructionOf(const Recipe& recipe) {
  v1::Arguments init;
  *init.mutable_init() = recipe.calls.front().arguments().init();
  return absl::StrCat(recipe.probe.precision(), init.SerializeAsString());
}

int64_t WeightsIn(const Checkpoint& checkpoint) {
  int64_t weights = 0;
  for (const v1::Slot& slot : checkpoint) {
    weights +=
        std::accumulate(slot.shape().begin(), slot.shape().end(), int64_t{1}, std::multiplies());
  }
  return weights;
}

double DriftIn(const Shown& disturbed, const NamedTensor& array) {
  const auto twin = std::ranges::find(disturbed.arrays, array.name, &NamedTensor::name);
  return twin == disturbed.arrays.end() ? 0 : Drift(array.tensor, twin->tensor);
}

void AddReadings(const Shown& shown, const Shown& nudged, const Shown& rounded, v1::Inputs inputs,
                 v1::Showing& showing) {
  const bool is_gradient = showing.aspect() == v1::ASPECT_GRADIENT;
  for (const NamedTensor& array : shown.arrays) {
    v1::Reading& reading = *showing.add_readings() = ReadingOf(array, /*with_values=*/!is_gradient);
    reading.set_noise(DriftIn(nudged, array));
    reading.set_float32_error(DriftIn(rounded, array));
    // At a kink, any slope between the two is right. Only a NaN is wrong.
    if (is_gradient && (inputs == v1::INPUTS_ZEROS || inputs == v1::INPUTS_TIES)) {
      reading.set_scale(0);
      std::ranges::fill(*reading.mutable_sums(), 0);
    }
  }
}

void ShowInitialState(Specimen& specimen, Pass& pass) {
  v1::Showing& initial = pass[v1::ASPECT_INITIALISATION].showing;
  initial.set_drew_random_numbers(true);
  initial.clear_readings();
  for (const NamedTensor& entry : specimen.InitialState())
    *initial.add_readings() = ReadingOf(entry);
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
    groups_.Take("float64", wire::ProbeGroup::NEED_LATER_GROUPS, [&] {
      finder_.emplace(subject_,
                      WeightFinder::Options{.is_archive = is_archive_, .budget = kBudget});
    });
    for (int index = 0; finder_ && index < request_.wanted_size(); ++index) {
      groups_.Take(absl::StrCat("probe ", index + 1), wire::ProbeGroup::NEED_UNSPECIFIED,
                   [&] { *groups_.report().add_observed() = Take(request_.wanted(index)); });
    }
  }

 private:
  bool IsByName() const { return request_.matching() == wire::MATCHING_UNSPECIFIED; }

  // Fills in the checkpoint, and returns the instance's own layout.
  std::string ChooseWeights(const v1::Observation& wanted, Specimen& specimen, Recipe& recipe,
                            Specimen::Options options) {
    const std::string construction = ConstructionOf(recipe);
    if (!own_checkpoints_.contains(construction)) {
      Checkpoint own = CheckpointOf(specimen.Saved(),
                                    [&] { return Specimen(subject_, recipe, options, 1).Saved(); });
      own_checkpoints_[construction] = std::move(own);
    }
    recipe.checkpoint = own_checkpoints_[construction];
    std::string layout = LayoutOf(recipe.checkpoint);
    const v1::Observation& first = request_.wanted(0);
    if (!IsByName()) return layout;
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
    const Specimen::Options options = {.mode = ModeOfRounded(wanted.probe()),
                                       .precision = wanted.probe().precision()};
    if (options.precision == v1::PRECISION_UNSPECIFIED || request_.for_archive()) return;
    Shown shown;
    Recipe recipe = RecipeFor(wanted.probe());
    shown.Watch([&] {
      Specimen specimen(subject_, recipe, options);
      ChooseWeights(wanted, specimen, recipe, options);
      if (specimen.Load().empty()) EvaluateRounded(specimen, wanted.probe(), shown);
    });
    rounded_[wanted.probe().name()] = {std::move(recipe), std::move(shown)};
  }

  // Fills in all that the recipe's weights come from.
  void Prepare(const v1::Observation& wanted, Specimen& specimen, Recipe& recipe,
               wire::Observed& observed) {
    observed.mutable_observation()->set_layout(ChooseWeights(wanted, specimen, recipe, {}));
    if (IsByName() || !finder_) return;
    v1::PlannedProbe plain = recipe.probe;
    plain.clear_calls();
    const v1::Arguments arguments = RecipeFor(plain).calls.front().arguments();
    if (request_.matching() == wire::MATCHING_BY_FUNCTION)
      recipe.colouring = finder_->ColouringFor(arguments);
    if (request_.matching() == wire::MATCHING_UNIFORM) recipe.rule = WeightChoice::Rule::kUniform;
    recipe.order = &finder_->OrderFor(arguments);
  }

  // Weights are matched by function only where their order is known to mislead.
  bool LacksRoles(const Recipe& recipe) const {
    return request_.matching() == wire::MATCHING_BY_FUNCTION && recipe.colouring == nullptr &&
           recipe.order != nullptr && !recipe.order->uses.empty();
  }

  // Returns nothing if the checkpoint doesn't load.
  Pass Exercise(const v1::Observation& wanted, Recipe& recipe, wire::Observed& observed) {
    Pass pass;
    pass[v1::ASPECT_OUTPUT].Watch([&] {
      Specimen specimen(subject_, recipe, {});
      Prepare(wanted, specimen, recipe, observed);
      const bool is_first = IsByName() && initialised_.insert(ConstructionOf(recipe)).second;
      if (is_first) ShowInitialState(specimen, pass);
      observed.set_load_error(LacksRoles(recipe) ? kTooLargeForRoles : specimen.Load());
      if (!observed.load_error().empty()) return;
      if (const std::string& why = specimen.refusal_to_load(); !why.empty()) {
        v1::Failure& refusal = *pass[v1::ASPECT_CHECKPOINT].showing.mutable_refusal();
        refusal.set_exception("RuntimeError");
        refusal.set_message(why);
      }
      if (is_first && !is_archive_ && specimen.HasConverted()) {
        recipe.is_converted = true;
        Specimen fresh(subject_, recipe, {});
        ShowInitialState(fresh, pass);
      }
      Evaluate(specimen, 0, pass[v1::ASPECT_OUTPUT]);
    });
    if (!observed.load_error().empty()) return {};
    Passes(subject_, recipe, request_.for_archive()).Complete(pass);
    return pass;
  }

  Pass FinishRounded(Recipe& recipe) {
    auto rounded = rounded_.extract(recipe.probe.name());
    if (!rounded) return {};
    recipe = std::move(rounded.mapped().first);
    return MeasureError(subject_, recipe, std::move(rounded.mapped().second));
  }

  bool WantsDistribution(const v1::Showing& showing, std::string_view layout) {
    if (!showing.drew_random_numbers() || showing.readings().empty()) return false;
    if (showing.aspect() != v1::ASPECT_INITIALISATION) return distributions_left_-- > 0;
    return !is_archive_ && !layout.empty() && initialisations_left_-- > 0;
  }

  void Measure(const Passes& passes, const Recipe& recipe, v1::Aspect aspect,
               Distributions& distributions) {
    passes.MeasureDistributions(aspect, 1, kFewPairs, distributions);
    // Code may draw numbers and ignore them, as at a rate of 0.
    const bool varies = std::ranges::any_of(
        distributions[aspect], [](const auto& array) { return array.second.varies(); });
    if (varies && WeightsIn(recipe.checkpoint) <= kManyWeights && thorough_left_-- > 0)
      passes.MeasureDistributions(aspect, kFewPairs + 1, kPairs, distributions);
  }

  void AddOutcomes(const Passes& passes, const Recipe& recipe, v1::Showing& showing) {
    const v1::Aspect aspect = showing.aspect();
    if ((aspect != v1::ASPECT_OUTPUT && aspect != v1::ASPECT_TRAINING) || outcomes_left_ <= 0 ||
        !showing.drew_random_numbers() || WeightsIn(recipe.checkpoint) > kManyWeights)
      return;
    const std::vector<double> outcomes =
        passes.Outcomes(aspect, std::min(kMostOutcomes, outcomes_left_));
    showing.mutable_outcomes()->Add(outcomes.begin(), outcomes.end());
    outcomes_left_ -= showing.outcomes_size();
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
    Pass pass = is_wide ? Exercise(wanted, recipe, observed) : FinishRounded(recipe);
    if (IsByName())
      observation.mutable_checkpoint()->Add(recipe.checkpoint.begin(), recipe.checkpoint.end());
    const Passes passes(subject_, recipe, request_.for_archive());
    const bool measures = is_wide && request_.measure_noise() && !pass.empty();
    Pass nudged = measures ? passes.Disturbed(Disturbance::kNudge) : Pass();
    Pass rounded =
        measures && request_.with_kernels() ? passes.Disturbed(Disturbance::kFloat32) : Pass();
    Distributions distributions;
    for (auto& [aspect, shown] : pass) {
      v1::Showing& showing = *observation.add_showings() = shown.showing;
      showing.set_aspect(aspect);
      for (wire::Observed::Lines& lines : shown.lines) {
        lines.set_aspect(aspect);
        *observed.add_lines() = std::move(lines);
      }
      if (showing.has_refusal() || aspect == v1::ASPECT_PRECISION) continue;
      AddReadings(shown, nudged[aspect], rounded[aspect], wanted.probe().inputs(), showing);
      if (is_wide) AddOutcomes(passes, recipe, showing);
      if (!is_wide || !WantsDistribution(showing, observation.layout())) continue;
      if (!distributions.contains(aspect)) Measure(passes, recipe, aspect, distributions);
      for (v1::Reading& reading : *showing.mutable_readings()) {
        const v1::Reading& drawn =
            reading.label() == kUnderFurtherSeeds ? showing.readings(0) : reading;
        distributions[aspect][drawn.label()].Describe(aspect != v1::ASPECT_INITIALISATION, reading);
      }
    }
    return observed;
  }

  void Trace(const v1::Observation& wanted, Recipe& recipe, wire::Observed& observed) {
    Specimen specimen(subject_, recipe, {});
    Prepare(wanted, specimen, recipe, observed);
    observed.mutable_observation()->mutable_checkpoint()->Add(recipe.checkpoint.begin(),
                                                              recipe.checkpoint.end());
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
  int outcomes_left_ = kOutcomesPerRequest;
  int thorough_left_ = kThoroughDistributions;
  // By construction: the slots of its own state_dict, and whether its initial state has been shown.
  std::map<std::string, Checkpoint> own_checkpoints_;
  std::set<std::string> initialised_;
  // Says what a slot of the same name gets in later probes.
  Checkpoint first_checkpoint_;
  // Once the subject is promoted.
  std::optional<WeightFinder> finder_;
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
