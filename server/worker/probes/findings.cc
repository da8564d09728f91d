#include "server/worker/probes/findings.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <map>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// Enough to catch a path that is dropped once in twenty calls, nineteen times out of twenty.
constexpr uint64_t kSeedsIfDrawing = 64;
// No standard shape has an axis of this size, so no other axis can be mistaken for the batch.
constexpr int kBatch = 5;
constexpr int kRepeats = 3;
constexpr double kNudge = 1 + 1e-13;

std::string ByUpTo(double gap) {
  return std::isinf(gap) ? "in its shape or its NaNs" : std::format("by up to {:.2g}", gap);
}

int64_t CountNonFinite(const at::Tensor& wide) {
  return std::ranges::count_if(ValuesOf(wide), [](double value) { return !std::isfinite(value); });
}

// How far further calls on the same instance depart from its first.
double RepeatGap(ProbeRunner& runner, const Setup& setup, const Observation& first) {
  double gap = 0;
  for (int call = 0; call < kRepeats && gap == 0; ++call) gap = Gap(first, runner.RunAgain(setup));
  return gap;
}

// The same, after a call on other values. That shows a cache that is never refreshed.
double HistoryGap(ProbeRunner& runner, const Setup& setup, const Observation& first) {
  Setup other = setup;
  for (int variant = 0; at::Tensor& input : other.inputs) {
    if (input.is_floating_point()) input = Unrelated(input, 1, variant++);
  }
  try {
    runner.RunAfresh(other);
  } catch (const Refusal&) {
    return 0;
  }
  return Gap(first, runner.RunAgain(setup));
}

// Runs `setup` on a new instance only if its state would get in the way.
class Rerunner {
 public:
  Rerunner(ProbeRunner& runner, const Setup& setup)
      : runner_(runner), first_(setup.is_repeatable ? runner.Run(setup) : runner.RunAfresh(setup)) {
    if (setup.is_repeatable) return;
    try {
      has_state_ = RepeatGap(runner, setup, first_) > 0;
    } catch (const Refusal&) {
      has_state_ = true;
    }
  }
  const Observation& first() const { return first_; }
  Observation Run(const Setup& setup) {
    return has_state_ ? runner_.RunAfresh(setup) : runner_.RunAgain(setup);
  }

 private:
  ProbeRunner& runner_;
  Observation first_;
  bool has_state_ = false;
};

struct Effect {
  bool on_any = false;
  bool on_first = false;
};

Effect EffectOf(Rerunner& rerunner, const Setup& base, const std::vector<size_t>& changed,
                double scale) {
  Setup setup = base;
  for (const size_t i : changed)
    setup.inputs[i] = Unrelated(base.inputs[i], scale, static_cast<int>(i));
  try {
    const Observation observed = rerunner.Run(setup);
    const at::Tensor& before = rerunner.first().returned.arrays[0];
    bool on_first = Gap(before, observed.returned.arrays[0]) > 0;
    if (!on_first && Gap(before, observed.returned.arrays[0], 0) > 0 &&
        std::ranges::count(ValuesOf(before), 0.0) < 3 * before.numel() / 4) {
      // Tiny values are the code's own if they hold still under a nudge, as rounding noise doesn't.
      setup = base;
      for (at::Tensor& input : setup.inputs) {
        if (input.is_floating_point()) input = input.mul(kNudge);
      }
      on_first = Gap(before, rerunner.Run(setup).returned.arrays[0], 0) == 0;
    }
    return {.on_any = on_first || Gap(rerunner.first(), observed) > 0, .on_first = on_first};
  } catch (const Refusal&) {
    return {.on_any = true, .on_first = true};
  }
}

std::optional<int64_t> BatchAxis(const at::Tensor& array) {
  const auto sizes = array.sizes();
  if (std::ranges::count(sizes, kBatch) != 1) return std::nullopt;
  return std::ranges::find(sizes, kBatch) - sizes.begin();
}

// How much the other items' output changes when the first or the last item's input does. Nothing
// if the output has no axis of items.
std::optional<double> BatchGap(ProbeRunner& runner, const Setup& base, double scale,
                               bool by_first_axis) {
  Rerunner rerunner(runner, base);
  const int64_t items = by_first_axis ? base.inputs.front().size(0) : kBatch;
  const auto axis_of = [&](const at::Tensor& array) -> std::optional<int64_t> {
    if (!by_first_axis) return BatchAxis(array);
    return array.dim() > 0 && array.size(0) == items ? std::optional(0) : std::nullopt;
  };
  const at::Tensor before = rerunner.first().returned.arrays.front();
  const std::optional<int64_t> output_axis = axis_of(before);
  if (!output_axis || items < 2) return std::nullopt;
  double gap = 0;
  for (const int64_t item : {int64_t{0}, items - 1}) {
    Setup setup = base;
    for (int variant = 0; at::Tensor& input : setup.inputs) {
      const std::optional<int64_t> axis = axis_of(input);
      if (!axis || input.scalar_type() == at::kBool) continue;
      // Large enough to hold the batch's extremes.
      const at::Tensor other = Unrelated(input, 2 * scale, variant++);
      input = input.clone();
      input.select(*axis, item).copy_(other.select(*axis, item));
    }
    const at::Tensor after = rerunner.Run(setup).returned.arrays.front();
    if (before.sizes() != after.sizes()) continue;
    const auto others = [&](const at::Tensor& all) {
      return all.narrow(*output_axis, item == 0 ? 1 : 0, items - 1);
    };
    // NaN may come from a shift that cancels in exact arithmetic, which is no mixing.
    if (const double own = Gap(others(before), others(after)); std::isfinite(own))
      gap = std::max(gap, own);
  }
  return gap;
}

void CheckState(ProbeRunner& runner, Setup& unit, wire::Probing& report) {
  const Observation first = runner.RunAfresh(unit);
  std::string evidence;
  try {
    if (const double gap = RepeatGap(runner, unit, first); gap > 0) {
      evidence = "repeating the call changed the output " + ByUpTo(gap);
    } else if (const double later = HistoryGap(runner, unit, first); later > 0) {
      evidence = "an earlier call on other values changed the output " + ByUpTo(later);
    }
  } catch (const Refusal& refusal) {
    evidence = absl::StrCat("repeating the call raised ", refusal.answer.failure().exception());
  }
  unit.is_repeatable = evidence.empty();
  if (!unit.is_repeatable) AddFinding(report, v1::FINDING_KIND_STATEFUL, probes::kUnit, evidence);
}

// The largest change that another seed at call time makes.
double SeedGap(ProbeRunner& runner, Setup setup) {
  Rerunner rerunner(runner, setup);
  const uint64_t seeds = rerunner.first().drew_random_numbers ? kSeedsIfDrawing : 0;
  for (setup.call_seed = 1; setup.call_seed <= seeds; ++setup.call_seed) {
    if (const double gap = Gap(rerunner.first(), rerunner.Run(setup)); gap > 0) return gap;
  }
  return 0;
}

void CheckSeeds(ProbeRunner& runner, Setup& unit, wire::Probing& report) {
  const double gap = SeedGap(runner, unit);
  if (gap == 0) return;
  if (runner.nature().is_fixed_in_training) {
    report.add_no_family_reasons("it was exported in training mode. Call eval() before exporting");
    return;
  }
  const std::string_view mode =
      runner.nature().is_archive ? "in the mode that it was exported in" : "in evaluation mode";
  AddFinding(report, v1::FINDING_KIND_STOCHASTIC, probes::kUnit,
             absl::StrCat(mode, ", another seed changed the output ", ByUpTo(gap)));
}

// Whether the weights that were replaced are all that the constructor contributes.
void CheckInitialisation(ProbeRunner& runner, Setup& unit, wire::Probing& report) {
  Setup other = unit;
  other.construction_seed = 1;
  other.weights.shift_of_others = 0.5;
  if (Gap(runner.Run(unit).returned.arrays[0], runner.Run(other).returned.arrays[0]) > 0) {
    report.add_no_family_reasons("it uses weights or random constants that could not be replaced");
    report.set_own_weights(true);
  }
}

// Random gains and biases can drown the input of a deep stack, which its own weights would not.
bool MattersWithPlainWeights(ProbeRunner& runner, Setup setup, const std::vector<size_t>& changed) {
  setup.weights.rule = WeightChoice::Rule::kPlain;
  try {
    Rerunner rerunner(runner, setup);
    return EffectOf(rerunner, setup, changed, 1).on_any;
  } catch (const Refusal&) {
    return false;
  }
}

// As a table of positions, which takes only the input's shape. An output that is the same
// throughout would say nothing of the code, which may also wait for a value that no probe has.
bool ReturnsATable(ProbeRunner& runner, const Setup& unit) {
  const at::Tensor first = runner.Run(unit).returned.arrays.front();
  if (first.numel() == 0 || Gap(first, first.flatten()[0].expand_as(first)) == 0) return false;
  // The trace also shows what the code would catch the error of.
  const auto reads_an_input = [](const Dataflow::Node& node) {
    return node.from_input && !node.operands.empty();
  };
  return std::ranges::none_of(runner.Trace(unit).nodes(), reads_an_input) &&
         runner.RunsOnShapesAlone(unit);
}

void CheckArguments(ProbeRunner& runner, Setup& unit, wire::Probing& report) {
  const v1::Arguments& arguments = unit.arguments;
  std::map<std::string, std::vector<size_t>> arrays;
  for (size_t i = 0; const std::string& name : ArrayNames(arguments)) arrays[name].push_back(i++);
  std::map<std::string, Effect> effects;
  const auto has = [&](bool Effect::* kind) {
    return std::ranges::count_if(effects, [&](const auto& entry) { return entry.second.*kind; });
  };
  for (const Probe& probe : probes::AtUsualSizes()) {
    if (has(&Effect::on_any) == std::ssize(arrays) && has(&Effect::on_first) > 0) break;
    const Setup setup = probe.scale == 1 ? unit : ProbeRunner::SetupFor(arguments, probe.scale);
    try {
      Rerunner rerunner(runner, setup);
      const at::Tensor& first = rerunner.first().returned.arrays.front();
      // NaN hides every effect.
      if (first.numel() > 0 && CountNonFinite(first) == first.numel()) continue;
      for (const auto& [name, indices] : arrays) {
        const Effect effect = EffectOf(rerunner, setup, indices, probe.scale);
        effects[name].on_any |= effect.on_any;
        effects[name].on_first |= effect.on_first;
      }
    } catch (const Refusal&) {
      continue;
    }
  }
  if (effects.empty()) return;
  for (auto& [name, effect] : effects) {
    if (effect.on_any) continue;
    effect.on_any = MattersWithPlainWeights(runner, unit, arrays[name]);
    if (effect.on_any) {
      report.add_no_family_reasons(
          absl::StrCat("the probes' weights drown what `", name, "` does"));
      continue;
    }
    AddFinding(report, v1::FINDING_KIND_IGNORES_ARGUMENT, probes::kUnit,
               absl::StrCat("other values for `", name, "` changed nothing, at any scale"), name);
  }
  if (has(&Effect::on_any) == 0)
    AddFinding(report, v1::FINDING_KIND_CONSTANT, probes::kUnit,
               "the output is the same for any input");
  if (has(&Effect::on_first) == 0 && (has(&Effect::on_any) > 0 || !ReturnsATable(runner, unit)))
    report.add_no_family_reasons("its first output is constant");
}

// The fit reads the first axis as the batch wherever that runs.
bool HasBatchSecond(ProbeRunner& runner, const v1::Arguments& arguments) {
  if (!runner.nature().is_sequence_first) return false;
  const std::vector<v1::Arguments> larger = Vary("second axis", arguments, {kBatch});
  try {
    return !larger.empty() &&
           BatchGap(runner, ProbeRunner::SetupFor(larger.front()), 1, false) == 0.0;
  } catch (const Refusal&) {
    return false;
  }
}

void CheckBatch(ProbeRunner& runner, Setup& unit, wire::Probing& report) {
  const v1::Arguments& arguments = unit.arguments;
  const std::vector<v1::Arguments> larger = Vary("batch", arguments, {kBatch});
  // In training, batch norm is meant to mix.
  if (larger.empty() || runner.nature().is_fixed_in_training) return;
  for (const Probe& probe : probes::AtUsualSizes()) {
    if (probe.scale < 1) continue;
    double gap = 0;
    try {
      gap = BatchGap(runner, ProbeRunner::SetupFor(larger.front(), probe.scale), probe.scale, false)
                .value_or(0);
    } catch (const Refusal&) {
      const Setup own = ProbeRunner::SetupFor(arguments, probe.scale);
      if (own.inputs.front().dim() > 1)
        gap = BatchGap(runner, own, probe.scale, /*by_first_axis=*/true).value_or(0);
    }
    if (gap == 0) continue;
    if (HasBatchSecond(runner, arguments)) return;
    AddFinding(report, v1::FINDING_KIND_MIXES_BATCH, probe,
               "changing one item of the batch changed the others' output " + ByUpTo(gap));
    return;
  }
}

}  // namespace

void AddFinding(wire::Probing& report, v1::FindingKind kind, const Probe& probe,
                const std::string& evidence, const std::string& argument) {
  v1::Finding& finding = *report.add_findings();
  finding.set_kind(kind);
  finding.set_probe(probe.name);
  finding.set_evidence(evidence);
  finding.set_argument(argument);
}

void CheckObservation(ProbeRunner& runner, const Probe& probe, const Setup& setup,
                      const Observation& observed, wire::Probing& report) {
  if (probe.raises_dropout && observed.drew_random_numbers) {
    if (const double gap = SeedGap(runner, setup); gap > 0) {
      AddFinding(report, v1::FINDING_KIND_STOCHASTIC, probe,
                 std::format("with a dropout rate above 0, dropout stays live in evaluation "
                             "mode: another seed changed the output by up to {:.2g}",
                             gap));
    }
  }
  if (!probe.is_core || probe.MayBeRefused() || probe.has_large_weights) return;
  const std::vector<std::string> names = ArrayNames(setup.arguments);
  for (size_t i = 0; i < names.size(); ++i) {
    // A view taken in place, such as unsqueeze_, changes the caller's array too.
    if (const double gap = Gap(setup.inputs[i], observed.inputs[i]); gap > 0) {
      AddFinding(report, v1::FINDING_KIND_MUTATES_INPUT, probe,
                 absl::StrCat("the call changed `", names[i], "` ", ByUpTo(gap)), names[i]);
    }
  }
  int64_t non_finite = 0;
  int64_t all = 0;
  for (const at::Tensor& array : observed.returned.arrays) {
    non_finite += CountNonFinite(array);
    all += array.numel();
  }
  if (non_finite > 0) {
    AddFinding(report, v1::FINDING_KIND_NON_FINITE, probe,
               absl::StrCat(non_finite, " of ", all, " values are NaN or infinite on the ",
                            probe.name, " probe"));
  }
}

std::span<const Check> Checks() {
  static constexpr auto kChecks = std::to_array<Check>({
      {.name = "state", .need = wire::ProbeGroup::NEED_FAMILY, .run = CheckState},
      {.name = "seeds", .need = wire::ProbeGroup::NEED_FAMILY, .run = CheckSeeds},
      {.name = "initialisation", .need = wire::ProbeGroup::NEED_FAMILY, .run = CheckInitialisation},
      {.name = "arguments", .need = wire::ProbeGroup::NEED_FAMILY, .run = CheckArguments},
      {.name = "batch", .need = wire::ProbeGroup::NEED_UNSPECIFIED, .run = CheckBatch},
  });
  return kChecks;
}

}  // namespace census
