#include "server/worker/probes/findings.h"

#include <algorithm>
#include <cmath>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "server/core/arguments.h"
#include "server/core/battery.h"
#include "server/worker/python_subject.h"
#include "server/worker/tensors.h"

namespace census {
namespace {

// Enough to catch a path that is dropped once in twenty calls, nineteen times out of twenty.
constexpr uint64_t kSeedsIfDrawing = 64;
// No standard shape has an axis of this size, so no other axis can be mistaken for the batch.
constexpr int kBatch = 5;
constexpr int kUnrelatedVariant = 1000;

std::string ByUpTo(double gap) {
  return std::isinf(gap) ? "in its shape or its NaNs" : absl::StrFormat("by up to %.2g", gap);
}

int64_t CountNonFinite(const at::Tensor& wide) {
  return std::ranges::count_if(ValuesOf(wide), [](double value) { return !std::isfinite(value); });
}

// Other values of the same kind and scale.
at::Tensor Unrelated(const at::Tensor& input, double scale, int variant) {
  if (input.scalar_type() == at::kBool) return input.logical_not();
  v1::Array array;
  for (const int64_t size : input.sizes()) array.add_shape(static_cast<int>(size));
  const bool is_whole = at::isIntegralType(input.scalar_type(), /*includeBool=*/false);
  array.set_dtype(is_whole ? "int64" : "float64");
  const at::Tensor other = MakeInput(array, kUnrelatedVariant + variant);
  if (is_whole)
    return input.add(other.remainder(3).add(1))
        .remainder(battery::kIntBound)
        .to(input.scalar_type());
  return other.mul(scale).to(input.scalar_type());
}

// Runs `setup` on a new instance only if its state would get in the way.
class Rerunner {
 public:
  Rerunner(Bench& bench, const Setup& setup) : bench_(bench), first_(bench.Run(setup)) {
    try {
      has_state_ = Gap(first_, bench.RunAgain(setup)) > 0;
    } catch (const Refusal&) {
      has_state_ = true;
    }
  }
  const Outcome& first() const { return first_; }
  Outcome Run(const Setup& setup) {
    return has_state_ ? bench_.Run(setup) : bench_.RunAgain(setup);
  }

 private:
  Bench& bench_;
  Outcome first_;
  bool has_state_ = false;
};

struct Effect {
  bool on_any = false;
  bool on_first = false;
};

Effect EffectOf(Rerunner& runner, const Setup& base, const std::vector<size_t>& changed,
                double scale) {
  Setup setup = base;
  for (const size_t i : changed)
    setup.inputs[i] = Unrelated(base.inputs[i], scale, static_cast<int>(i));
  try {
    const Outcome outcome = runner.Run(setup);
    return {.on_any = Gap(runner.first(), outcome) > 0,
            .on_first = Gap(runner.first().returned.arrays[0], outcome.returned.arrays[0]) > 0};
  } catch (const Refusal&) {
    return {.on_any = true, .on_first = true};
  }
}

std::optional<int64_t> BatchAxis(const at::Tensor& array) {
  const auto sizes = array.sizes();
  if (std::ranges::count(sizes, kBatch) != 1) return std::nullopt;
  return std::ranges::find(sizes, kBatch) - sizes.begin();
}

// How much the other items' output changes when the first item's input does.
double BatchGap(Bench& bench, const Setup& base, double scale, bool by_first_axis) {
  Rerunner runner(bench, base);
  const int64_t items = by_first_axis ? base.inputs.front().size(0) : kBatch;
  const auto axis_of = [&](const at::Tensor& array) -> std::optional<int64_t> {
    if (!by_first_axis) return BatchAxis(array);
    return array.dim() > 0 && array.size(0) == items ? std::optional(0) : std::nullopt;
  };
  Setup setup = base;
  for (size_t i = 0; i < setup.inputs.size(); ++i) {
    const std::optional<int64_t> axis = axis_of(base.inputs[i]);
    if (!axis || base.inputs[i].scalar_type() == at::kBool) continue;
    setup.inputs[i] = base.inputs[i].clone();
    setup.inputs[i].select(*axis, 0).copy_(
        Unrelated(base.inputs[i], scale, static_cast<int>(i)).select(*axis, 0));
  }
  const at::Tensor before = runner.first().returned.arrays.front();
  const at::Tensor after = runner.Run(setup).returned.arrays.front();
  const std::optional<int64_t> axis = axis_of(before);
  if (!axis || before.sizes() != after.sizes()) return 0;
  return Gap(before.slice(*axis, 1), after.slice(*axis, 1));
}

}  // namespace

void AddFinding(wire::Probing& report, v1::FindingKind kind, std::string_view probe,
                const std::string& evidence, const std::string& argument) {
  v1::Finding& finding = *report.add_findings();
  finding.set_kind(kind);
  finding.set_probe(probe);
  finding.set_evidence(evidence);
  finding.set_argument(argument);
}

void CheckOutcome(std::string_view probe, const Setup& setup, const Outcome& outcome,
                  wire::Probing& report) {
  const std::vector<std::string> names = ArrayNames(setup.arguments);
  for (size_t i = 0; i < names.size(); ++i) {
    // A view taken in place, such as unsqueeze_, changes the caller's array too.
    if (const double gap = Gap(setup.inputs[i], outcome.inputs[i]); gap > 0) {
      AddFinding(report, v1::FINDING_KIND_MUTATES_INPUT, probe,
                 absl::StrCat("the call changed `", names[i], "` ", ByUpTo(gap)), names[i]);
    }
  }
  int64_t non_finite = 0;
  int64_t all = 0;
  for (const at::Tensor& array : outcome.returned.arrays) {
    non_finite += CountNonFinite(array);
    all += array.numel();
  }
  if (non_finite > 0) {
    AddFinding(report, v1::FINDING_KIND_NON_FINITE, probe,
               absl::StrCat(non_finite, " of ", all, " values are NaN or infinite on the ", probe,
                            " probe"));
  }
}

void CheckState(Bench& bench, const Setup& unit, wire::Probing& report) {
  const Outcome first = bench.Run(unit);
  std::string evidence;
  try {
    if (const double gap = Gap(first, bench.RunAgain(unit)); gap > 0)
      evidence = "changed the output " + ByUpTo(gap);
  } catch (const Refusal& refusal) {
    evidence = absl::StrCat("raised ", refusal.answer.failure().exception());
  }
  if (evidence.empty()) return;
  AddFinding(report, v1::FINDING_KIND_STATEFUL, "unit", "a second, identical call " + evidence);
  report.add_doubts("it is stateful");
}

double SeedGap(Bench& bench, Setup setup) {
  Rerunner runner(bench, setup);
  const uint64_t seeds = runner.first().drew_random_numbers ? kSeedsIfDrawing : 0;
  for (setup.call_seed = 1; setup.call_seed <= seeds; ++setup.call_seed) {
    if (const double gap = Gap(runner.first(), runner.Run(setup)); gap > 0) return gap;
  }
  return 0;
}

void CheckSeeds(Bench& bench, const Setup& unit, wire::Probing& report) {
  if (const double gap = SeedGap(bench, unit); gap > 0) {
    AddFinding(report, v1::FINDING_KIND_STOCHASTIC, "unit",
               "in evaluation mode, another seed changed the output " + ByUpTo(gap));
    report.add_doubts("it is stochastic");
  }
}

void CheckInitialisation(Bench& bench, const Setup& unit, wire::Probing& report) {
  Setup other = unit;
  other.construction_seed = 1;
  other.weights.shift_of_others = 0.5;
  if (Gap(bench.Run(unit).returned.arrays[0], bench.Run(other).returned.arrays[0]) > 0) {
    report.add_doubts("it uses weights or random constants that could not be replaced");
    report.set_own_weights(true);
  }
}

void CheckArguments(Bench& bench, const v1::Arguments& arguments, wire::Probing& report) {
  std::map<std::string, std::vector<size_t>> arrays;
  for (size_t i = 0; const std::string& name : ArrayNames(arguments)) arrays[name].push_back(i++);
  std::map<std::string, Effect> effects;
  const auto has = [&](bool Effect::* kind) {
    return std::ranges::count_if(effects, [&](const auto& entry) { return entry.second.*kind; });
  };
  for (const battery::CoreProbe& probe : battery::kCoreProbes) {
    if (probe.is_long || (has(&Effect::on_any) == std::ssize(arrays) && has(&Effect::on_first) > 0))
      continue;
    const Setup setup = Bench::SetupFor(arguments, probe.scale);
    try {
      Rerunner runner(bench, setup);
      const at::Tensor& first = runner.first().returned.arrays.front();
      // NaN hides every effect.
      if (first.numel() > 0 && CountNonFinite(first) == first.numel()) continue;
      for (const auto& [name, indices] : arrays) {
        const Effect effect = EffectOf(runner, setup, indices, probe.scale);
        effects[name].on_any |= effect.on_any;
        effects[name].on_first |= effect.on_first;
      }
    } catch (const Refusal&) {
      continue;
    }
  }
  if (effects.empty()) return;
  for (const auto& [name, effect] : effects) {
    if (effect.on_any) continue;
    AddFinding(report, v1::FINDING_KIND_IGNORES_ARGUMENT, "unit",
               absl::StrCat("other values for `", name, "` changed nothing, at any scale"), name);
  }
  if (has(&Effect::on_any) == 0)
    AddFinding(report, v1::FINDING_KIND_CONSTANT, "unit", "the output is the same for any input");
  if (has(&Effect::on_first) == 0) report.add_doubts("its first output is constant");
}

void CheckBatch(Bench& bench, const v1::Arguments& arguments, wire::Probing& report) {
  const std::vector<v1::Arguments> larger = Vary("batch", arguments, {kBatch});
  if (larger.empty()) return;
  for (const battery::CoreProbe& probe : battery::kCoreProbes) {
    if (probe.scale < 1 || probe.is_long) continue;
    double gap = 0;
    try {
      gap = BatchGap(bench, Bench::SetupFor(larger.front(), probe.scale), probe.scale, false);
    } catch (const Refusal&) {
      const Setup own = Bench::SetupFor(arguments, probe.scale);
      if (own.inputs.front().dim() > 1)
        gap = BatchGap(bench, own, probe.scale, /*by_first_axis=*/true);
    }
    if (gap > 0) {
      AddFinding(report, v1::FINDING_KIND_MIXES_BATCH, probe.name,
                 "changing the batch's first item changed the others' output " + ByUpTo(gap));
      return;
    }
  }
}

}  // namespace census
