#include "server/worker/probes/prober.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/findings.h"
#include "server/core/result.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/findings.h"
#include "server/worker/probes/further_calls.h"
#include "server/worker/probes/masks.h"
#include "server/worker/probes/portrait.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

using Rule = WeightChoice::Rule;

// As WeightFinder::CostOf. The first probe takes 72 times the positions, and the second 9 times the
// weights.
constexpr int64_t kMostCostForFar = 40'000;
constexpr int64_t kMostCostForOtherSizes = 400'000;

// A deep network with large weights magnifies rounding until no digest would hold.
double SteadyFactor(ProbeRunner& runner, Setup setup) {
  // Far above rounding, so that all layouts choose alike. As Gap takes 1e-11 for noise, it allows a
  // magnification of 100.
  constexpr double kNudge = 1 + 1e-13;
  for (const double factor : probes::kWeightFactors) {
    try {
      setup.weights.factor = factor;
      const Observation first = runner.Run(setup);
      setup.weights.factor = factor * kNudge;
      const at::Tensor& output = first.returned.arrays.front();
      if (Gap(output, runner.Run(setup).returned.arrays.front()) == 0 &&
          !output.isnan().all().item<bool>())
        return factor;
    } catch (const Refusal& refusal) {
      if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    }
  }
  return 1;
}

class Prober {
 public:
  Prober(Subject& subject, const Device& device, const wire::RunRequest& request, Groups& groups)
      : subject_(subject),
        device_(device),
        request_(request),
        groups_(groups),
        report_(groups.report()) {}

  void Run(const v1::Arguments& recorded) {
    std::optional<ProbeRunner> runner;
    groups_.Take("weights", wire::ProbeGroup::NEED_LATER_GROUPS, [&] {
      probed_ = subject_.ArgumentsToProbe(recorded, request_.as_given());
      *report_.mutable_notes() = probed_.notes();
      report_.set_has_other_arguments(!probed_.notes().empty());
      runner.emplace(subject_, device_, usual(), NatureOfSubject());
      if (request_.as_given()) report_.add_no_family_reasons("none was looked for");
    });
    if (!runner) return;
    if (request_.purpose() == wire::PURPOSE_VARIANTS) {
      TakeVariants(*runner);
    } else if (request_.purpose() == wire::PURPOSE_TRACE) {
      Trace(*runner, probes::Named(request_.probe()));
    } else {
      TakeAll(*runner);
    }
  }

 private:
  const v1::Arguments& usual() const { return probed_.usual(); }
  bool IsArchive() const { return census::IsArchive(request_.implementation().form()); }

  Nature NatureOfSubject() const {
    return {.is_archive = IsArchive(),
            .is_fixed_in_training = subject_.IsFixedInTraining(),
            .is_sequence_first = request_.implementation().is_sequence_first()};
  }

  // The mask that a probe gives, which is looked for once.
  const std::optional<MaskProbes>& MaskFor(ProbeRunner& runner, const Probe& probe) {
    const auto [entry, is_new] = masks_.try_emplace(probe.mask_index);
    // An exported program has no optional arguments: it was traced with them as they were.
    if (is_new && request_.implementation().form() != v1::FORM_EXPORTED_PROGRAM)
      entry->second = MaskProbes::Find(runner, usual(), probe, report_);
    return entry->second;
  }

  std::vector<v1::Arguments> ArgumentsFor(const Probe& probe) const {
    switch (probe.sizes) {
      case Probe::Sizes::kLong:
        return Vary("long", usual(), {probes::kLongLength});
      case Probe::Sizes::kFar:
        return {probed_.far().begin(), probed_.far().end()};
      case Probe::Sizes::kOther:
        return {probed_.other_sizes().begin(), probed_.other_sizes().end()};
      default:
        return probe.raises_dropout ? Vary("dropout", usual()) : std::vector{usual()};
    }
  }

  // The calls that would make the probe, likeliest first. None if it doesn't apply.
  std::vector<Setup> SetupsFor(ProbeRunner& runner, const Probe& probe) {
    std::vector<Setup> setups;
    const int64_t most_cost =
        probe.sizes == Probe::Sizes::kFar ? kMostCostForFar : kMostCostForOtherSizes;
    if (probe.MayBeRefused() && runner.CostOf(usual()) > most_cost) {
      report_.add_notes(absl::StrCat("It is too large for the probe ", probe.name, "."));
    } else if (probe.mask == Probe::Mask::kNone) {
      for (const v1::Arguments& arguments : ArgumentsFor(probe))
        setups.push_back(ProbeRunner::SetupFor(arguments, probe.scale));
    } else if (const std::optional<MaskProbes>& mask = MaskFor(runner, probe)) {
      if (std::optional<Setup> setup = mask->SetupFor(probe.mask)) setups.push_back(*setup);
    }
    for (Setup& setup : setups) {
      setup.weights.rule = request_.by_order() ? Rule::kByOrder : Rule::kByFunction;
      if (probe.sizes == Probe::Sizes::kUsual) setup.roles_from = usual();
      if (probe.has_large_weights) setup.weights.factor = SteadyFactor(runner, setup);
    }
    return setups;
  }

  // Records what the first setup that the code accepts gives, or that it refuses them all.
  std::optional<std::pair<Setup, Observation>> Observe(ProbeRunner& runner, const Probe& probe,
                                                       const std::vector<Setup>& setups) {
    if (setups.empty() && !probe.is_core) return std::nullopt;
    wire::ProbeResult& result = *report_.add_probes();
    result.set_name(probe.name);
    try {
      auto accepted = runner.RunFirstAccepted(setups);
      *result.mutable_output() = ToRaw(accepted.second.returned);
      return accepted;
    } catch (const Refusal& refusal) {
      if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
      *result.mutable_refusal() = refusal.answer.failure();
      return std::nullopt;
    }
  }

  void Take(ProbeRunner& runner, const Probe& probe) {
    const std::vector<Setup> setups = SetupsFor(runner, probe);
    const auto accepted = Observe(runner, probe, setups);
    if (accepted) {
      const auto& [setup, observed] = *accepted;
      if (probe.is_core && !request_.by_order() && runner.ColouringFor(setup) == nullptr &&
          !runner.OrderFor(setup).uses.empty())
        report_.add_notes(kNoteOnWeightsByOrder);
      CheckObservation(runner, probe, setup, observed, report_);
    }
    if (!accepted && !setups.empty() && probe.MayBeRefused())
      report_.add_notes(absl::StrCat("It refuses the probe ", probe.name, "."));
    if (!IsArchive() || !probe.is_core) return;
    if (!accepted && probe.sizes == Probe::Sizes::kLong)
      report_.add_no_family_reasons("the archive has fixed shapes");
    if (runner.met_rounded_values()) {
      report_.add_no_family_reasons("the archive has float32 constants baked in");
      report_.set_inexact(true);
    }
  }

  // The probes of one mask are one group, since what kills the process on one would on all.
  void TakeMask(ProbeRunner& runner, const Probe& first) {
    for (const Probe& probe : probes::kTaken) {
      if (probe.mask != Probe::Mask::kNone && probe.mask_index == first.mask_index)
        Take(runner, probe);
    }
    if (const auto& mask = MaskFor(runner, first)) mask->Check(runner, report_);
  }

  // What a diff needs to say how the weights of two sides correspond.
  void TakeLayout(ProbeRunner& runner) {
    Setup setup = SetupsFor(runner, probes::kUnit).front();
    const Colouring* colouring = runner.ColouringFor(setup);
    setup.weights.rule = Rule::kByName;
    *report_.mutable_by_name() = ToRaw(runner.Run(setup).returned);
    for (size_t place = 0;
         const NamedTensor& weight : InUse(runner.Weights(setup), runner.OrderFor(setup))) {
      wire::Roles& roles = *report_.add_roles();
      roles.set_name(weight.name);
      for (const int64_t size : weight.tensor.sizes()) roles.add_shape(static_cast<int>(size));
      for (int64_t i = 0; colouring != nullptr && i < weight.tensor.numel(); ++i, ++place) {
        if (colouring->IsSeen(place)) roles.add_colours(colouring->ColourOf(place));
      }
    }
  }

  void TakeFurtherCalls(ProbeRunner& runner) {
    const Setup unit = SetupsFor(runner, probes::kUnit).front();
    report_.set_out_of_range_digest(OutOfRangeDigest(runner, unit).value_or(""));
    const bool is_stochastic = IsFoundOnUnit(groups_.found(), v1::FINDING_KIND_STOCHASTIC);
    // A GPU's generator draws other numbers, and an id holds for every device.
    if (is_stochastic && device_.IsGpu()) return;
    if (is_stochastic || IsFoundOnUnit(groups_.found(), v1::FINDING_KIND_STATEFUL))
      report_.set_series_digest(SeriesDigest(runner, unit, is_stochastic).value_or(""));
  }

  void TakeAll(ProbeRunner& runner) {
    const bool has_checks = request_.purpose() == wire::PURPOSE_UNSPECIFIED;
    // A comparison of versions plans its own probes, and is here for the findings alone.
    const bool is_for_findings = has_checks && request_.as_given();
    for (const Probe& probe : probes::Core()) {
      if (!probe.MayBeRefused() && !(is_for_findings && probe.has_large_weights))
        groups_.Take(probe.name, wire::ProbeGroup::NEED_FAMILY, [&] { Take(runner, probe); });
    }
    Setup unit = ProbeRunner::SetupFor(usual());
    for (const Check& check : has_checks ? Checks() : std::span<const Check>())
      groups_.Take(check.name, check.need, [&] { check.run(runner, unit, report_); });
    if (has_checks && !is_for_findings) {
      groups_.Take("further calls", wire::ProbeGroup::NEED_FAMILY,
                   [&] { TakeFurtherCalls(runner); });
    }
    const auto take = [&](std::string_view name, absl::FunctionRef<void()> body) {
      groups_.Take(name, wire::ProbeGroup::NEED_UNSPECIFIED, body);
    };
    for (const Probe& probe : probes::kTaken) {
      if (probe.mask == Probe::Mask::kOneHidden) {
        take(probe.name, [&] { TakeMask(runner, probe); });
      } else if (probe.mask == Probe::Mask::kNone &&
                 (probe.MayBeRefused() ? !is_for_findings : !probe.is_core)) {
        take(probe.name, [&] { Take(runner, probe); });
      }
    }
    if (request_.with_layout()) take("layout", [&] { TakeLayout(runner); });
    if (!request_.as_given())
      take("portrait", [&] { *report_.mutable_portrait() = PortraitOf(runner, usual()); });
  }

  void Trace(ProbeRunner& runner, const Probe& probe) {
    groups_.Take(probe.name, wire::ProbeGroup::NEED_UNSPECIFIED, [&] {
      if (const auto accepted = Observe(runner, probe, SetupsFor(runner, probe)))
        *report_.mutable_trace() = runner.Trace(accepted->first).trace();
    });
  }

  void TakeVariants(ProbeRunner& runner) {
    for (const wire::Variant variant : {wire::VARIANT_NO_BIASES, wire::VARIANT_SWAPPED_AXES}) {
      groups_.Take(wire::Variant_Name(variant), wire::ProbeGroup::NEED_UNSPECIFIED, [&] {
        for (const Probe& probe : probes::Core()) {
          if (probe.has_large_weights) continue;
          std::vector<Setup> setups = SetupsFor(runner, probe);
          for (Setup& setup : setups) {
            setup.weights.zero_biases = variant == wire::VARIANT_NO_BIASES;
            setup.swaps_axes = variant == wire::VARIANT_SWAPPED_AXES;
          }
          Observe(runner, probe, setups);
          report_.mutable_probes()->rbegin()->set_variant(variant);
        }
      });
    }
  }

  static constexpr std::string_view kNoteOnWeightsByOrder =
      "Its weights were given in the order of their use, since it is too large, or its gradients "
      "don't tell their roles. Another layout of them may have another family.";

  Subject& subject_;
  const Device& device_;
  const wire::RunRequest& request_;
  Groups& groups_;
  wire::Probing& report_;
  wire::ProbedArguments probed_;
  std::map<int, std::optional<MaskProbes>> masks_;
};

}  // namespace

void RunProbes(Subject& subject, const Device& device, const v1::Arguments& arguments,
               const wire::RunRequest& request, Groups& groups) {
  if (CallArrays(arguments).empty()) return;
  Prober(subject, device, request, groups).Run(arguments);
  if (request.purpose() != wire::PURPOSE_UNSPECIFIED) return;
  groups.Take(kSelfChecks, wire::ProbeGroup::NEED_UNSPECIFIED, [&] {
    try {
      groups.report() = subject.CheckItself(arguments, groups.found());
    } catch (const Refusal& refusal) {
      groups.report() = NoSelfChecks(refusal.what());
    }
  });
}

}  // namespace census
