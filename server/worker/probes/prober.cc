#include "server/worker/probes/prober.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/findings.h"
#include "server/core/result.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/findings.h"
#include "server/worker/probes/masks.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

class Prober {
 public:
  Prober(Subject& subject, const Device& device, const v1::Arguments& arguments,
         const wire::RunRequest& request, Groups& groups)
      : subject_(subject),
        device_(device),
        arguments_(arguments),
        request_(request),
        groups_(groups),
        report_(groups.report()) {}

  void Run() {
    std::optional<ProbeRunner> runner;
    groups_.Take("weights", wire::ProbeGroup::NEED_LATER_GROUPS,
                 [&] { runner.emplace(subject_, device_, arguments_, TraitsOfSubject()); });
    if (!runner) return;
    if (request_.purpose() == wire::PURPOSE_UNSPECIFIED) TakeAll(*runner);
    if (request_.purpose() == wire::PURPOSE_VARIANTS) TakeVariants(*runner);
    if (request_.purpose() == wire::PURPOSE_TRACE) Trace(*runner, probes::Named(request_.probe()));
  }

 private:
  bool IsArchive() const { return census::IsArchive(request_.implementation().form()); }

  Traits TraitsOfSubject() const {
    return {.is_archive = IsArchive(),
            .is_fixed_in_training = subject_.IsFixedInTraining(),
            .is_sequence_first = request_.implementation().is_sequence_first()};
  }

  // The mask that a probe gives, which is looked for once.
  const std::optional<MaskProbes>& MaskFor(ProbeRunner& runner, const Probe& probe) {
    const auto [entry, is_new] = masks_.try_emplace(probe.mask_index);
    // An exported program has no optional arguments: it was traced with them as they were.
    if (is_new && request_.implementation().form() != v1::FORM_EXPORTED_PROGRAM)
      entry->second = MaskProbes::Find(runner, arguments_, probe, report_);
    return entry->second;
  }

  // The calls that would make the probe, likeliest first. None if it doesn't apply.
  std::vector<Setup> SetupsFor(ProbeRunner& runner, const Probe& probe) {
    std::vector<v1::Arguments> varied = {arguments_};
    if (probe.length > 0) varied = Vary("long", arguments_, {probe.length});
    if (probe.width > 0) varied = Vary("sizes", arguments_, {probe.width, probe.heads});
    if (probe.raises_dropout) varied = Vary("dropout", arguments_);
    std::vector<Setup> setups;
    if (probe.mask == Probe::Mask::kNone) {
      for (const v1::Arguments& arguments : varied)
        setups.push_back(ProbeRunner::SetupFor(arguments, probe.scale));
    } else if (const std::optional<MaskProbes>& mask = MaskFor(runner, probe)) {
      if (std::optional<Setup> setup = mask->SetupFor(probe.mask)) setups.push_back(*setup);
    }
    for (Setup& setup : setups) {
      setup.mode = probe.mode;
      setup.weights.zero_biases = probe.zero_biases;
    }
    return setups;
  }

  // Records what the first setup that the code accepts gives, or that it refuses them all.
  std::optional<std::pair<Setup, Observation>> Observe(ProbeRunner& runner, const Probe& probe,
                                                       const std::vector<Setup>& setups) {
    if (setups.empty() && probe.use != Probe::Use::kFamily) return std::nullopt;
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
    const auto accepted = Observe(runner, probe, SetupsFor(runner, probe));
    if (accepted) CheckObservation(runner, probe, accepted->first, accepted->second, report_);
    if (!IsArchive() || probe.use != Probe::Use::kFamily) return;
    if (!accepted && probe.length > 0)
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

  void TakeAll(ProbeRunner& runner) {
    for (const Probe& probe : probes::Core())
      groups_.Take(probe.name, wire::ProbeGroup::NEED_FAMILY, [&] { Take(runner, probe); });
    Setup unit = ProbeRunner::SetupFor(arguments_);
    for (const Check& check : Checks())
      groups_.Take(check.name, check.need, [&] { check.run(runner, unit, report_); });
    for (const Probe& probe : probes::kTaken) {
      if (probe.mask == Probe::Mask::kOneHidden) {
        groups_.Take(probe.name, wire::ProbeGroup::NEED_UNSPECIFIED,
                     [&] { TakeMask(runner, probe); });
      } else if (probe.mask == Probe::Mask::kNone && probe.use != Probe::Use::kFamily) {
        groups_.Take(probe.name, wire::ProbeGroup::NEED_UNSPECIFIED, [&] { Take(runner, probe); });
      }
    }
  }

  void Trace(ProbeRunner& runner, const Probe& probe) {
    groups_.Take(probe.name, wire::ProbeGroup::NEED_UNSPECIFIED, [&] {
      if (const auto accepted = Observe(runner, probe, SetupsFor(runner, probe)))
        *report_.mutable_trace() = runner.Trace(accepted->first);
    });
  }

  void TakeVariants(ProbeRunner& runner) {
    std::vector<WeightChoice> variants = {{.zero_biases = true}};
    for (const Repacking& repacking : runner.OtherPackings())
      variants.push_back({.repacking = repacking});
    for (const WeightChoice& weights : variants) {
      const std::string repacking = weights.repacking ? weights.repacking->description : "";
      groups_.Take("variant " + repacking, wire::ProbeGroup::NEED_UNSPECIFIED, [&] {
        for (const Probe& probe : probes::Core()) {
          std::vector<Setup> setups = SetupsFor(runner, probe);
          for (Setup& setup : setups) setup.weights = weights;
          Observe(runner, probe, setups);
          report_.mutable_probes()->rbegin()->set_repacking(repacking);
        }
      });
    }
  }

  Subject& subject_;
  const Device& device_;
  const v1::Arguments& arguments_;
  const wire::RunRequest& request_;
  Groups& groups_;
  wire::Probing& report_;
  std::map<int, std::optional<MaskProbes>> masks_;
};

}  // namespace

void RunProbes(Subject& subject, const Device& device, const v1::Arguments& arguments,
               const wire::RunRequest& request, Groups& groups) {
  if (CallArrays(arguments).empty()) return;
  Prober(subject, device, arguments, request, groups).Run();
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
