#include "server/worker/probes/prober.h"

#include <algorithm>
#include <format>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/battery.h"
#include "server/core/families.h"
#include "server/core/result.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/findings.h"
#include "server/worker/probes/masks.h"
#include "server/worker/probes/saved_weights.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr int kMaxMasks = 2;

class Prober {
 public:
  Prober(Subject& subject, const Device& device, const v1::Arguments& arguments,
         const wire::RunRequest& request, ServerLink& server)
      : subject_(subject),
        device_(device),
        arguments_(arguments),
        request_(request),
        server_(server) {}

  void Run() {
    const bool is_diff = IsTracing() || request_.purpose() == wire::PURPOSE_VARIANTS;
    if (IsArchive() && !is_diff)
      Group(kSavedWeights, [&] { TakeSavedWeights(subject_, device_, arguments_, report_); });
    std::optional<ProbeRunner> runner;
    Group(kWeightsGroup, [&] { runner.emplace(subject_, device_, arguments_, IsArchive()); });
    if (!runner) return;
    if (request_.purpose() == wire::PURPOSE_VARIANTS) {
      TakeVariants(*runner);
      return;
    }
    for (const battery::CoreProbe& probe : battery::kCoreProbes) {
      Group(probe.name, [&] { TakeCore(*runner, probe); });
    }
    if (!IsTracing()) TakeChecks(*runner);
    TakeExtras(*runner);
  }

 private:
  bool IsTracing() const { return request_.purpose() == wire::PURPOSE_TRACE; }

  bool IsArchive() const { return census::IsArchive(request_.implementation().form()); }

  bool IsWanted(std::string_view group) const {
    if (group == kWeightsGroup) return true;
    if (IsTracing()) return request_.probe().starts_with(group);
    return std::ranges::find(request_.skip(), group) == request_.skip().end();
  }

  void Group(std::string_view name, absl::FunctionRef<void()> body) {
    if (!IsWanted(name)) return;
    wire::ChildMessage message;
    message.set_probe_group(name);
    server_.Send(message);
    report_.Clear();
    const auto give_up = [&](std::string_view why) {
      if (IsEssentialGroup(name))
        report_.add_no_family_reasons(absl::StrCat("it can't be probed in float64: ", why));
    };
    try {
      body();
    } catch (const Refusal& refusal) {
      // As with any limit, the server starts another process for the remaining groups.
      if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY)
        throw std::runtime_error("out of memory");
      give_up(refusal.what());
    } catch (const c10::Error& error) {
      give_up(error.what_without_backtrace());
    }
    // Every later probe would seem to be refused.
    if (device_.IsBroken()) throw std::runtime_error("a CUDA error");
    *message.mutable_probed() = std::move(report_);
    server_.Send(message);
  }

  // Records the first of `setups` that the code accepts, or that it refuses them all.
  std::optional<std::pair<Setup, Observation>> Probe(ProbeRunner& runner, std::string_view name,
                                                     const std::vector<Setup>& setups) {
    wire::ProbeResult& result = *report_.add_probes();
    result.set_name(name);
    try {
      auto accepted = runner.RunFirstAccepted(setups);
      *result.mutable_output() = ToRaw(accepted.second.returned);
      if (IsTracing() && name == request_.probe())
        *report_.mutable_trace() = runner.Trace(accepted.first);
      return accepted;
    } catch (const Refusal& refusal) {
      if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
      *result.mutable_refusal() = refusal.answer.failure();
      return std::nullopt;
    }
  }

  std::vector<Setup> CoreSetups(const battery::CoreProbe& probe,
                                const WeightChoice& weights = {}) const {
    std::vector<Setup> setups;
    for (const v1::Arguments& arguments : probe.is_long
                                              ? Vary("long", arguments_, {battery::kLongSequence})
                                              : std::vector{arguments_}) {
      setups.emplace_back(ProbeRunner::SetupFor(arguments, probe.scale)).weights = weights;
    }
    return setups;
  }

  void TakeCore(ProbeRunner& runner, const battery::CoreProbe& probe) {
    const auto accepted = Probe(runner, probe.name, CoreSetups(probe));
    if (accepted) CheckObservation(probe.name, accepted->first, accepted->second, report_);
    if (!IsArchive()) return;
    if (!accepted && probe.is_long) report_.add_no_family_reasons("the archive has fixed shapes");
    if (runner.met_rounded_values()) {
      report_.add_no_family_reasons("the archive has float32 constants baked in");
      report_.set_inexact(true);
    }
  }

  void TakeChecks(ProbeRunner& runner) {
    Setup unit = ProbeRunner::SetupFor(arguments_);
    Group("state", [&] { CheckState(runner, unit, report_); });
    Group("seeds", [&] { CheckSeeds(runner, unit, report_); });
    Group("initialisation", [&] { CheckInitialisation(runner, unit, report_); });
    Group("arguments", [&] { CheckArguments(runner, unit, report_); });
    Group("batch", [&] { CheckBatch(runner, arguments_, report_); });
  }

  void TakeExtras(ProbeRunner& runner) {
    Group(kNoBiases, [&] {
      Probe(runner, kNoBiases, CoreSetups(battery::kCoreProbes[0], {.zero_biases = true}));
    });
    for (const battery::OtherSizes& sizes : battery::kOtherSizes) {
      Group(sizes.name, [&] {
        for (const v1::Arguments& resized : Vary("sizes", arguments_, {sizes.width, sizes.heads})) {
          Probe(runner, sizes.name, {ProbeRunner::SetupFor(resized)});
        }
      });
    }
    Group("dropout", [&] { TakeDropout(runner); });
    // An exported program has no optional arguments: it was traced with them as they were.
    if (request_.implementation().form() != v1::FORM_EXPORTED_PROGRAM)
      Group("mask", [&] { TakeMasks(runner); });
  }

  void TakeDropout(ProbeRunner& runner) {
    for (const v1::Arguments& raised : Vary("dropout", arguments_)) {
      const auto accepted = Probe(runner, "dropout", {ProbeRunner::SetupFor(raised)});
      if (!accepted || !accepted->second.drew_random_numbers) continue;
      if (const double gap = SeedGap(runner, accepted->first); gap > 0) {
        AddFinding(report_, v1::FINDING_KIND_STOCHASTIC, "dropout",
                   std::format("with a dropout rate above 0, dropout stays live in evaluation "
                               "mode: another seed changed the output by up to {:.2g}",
                               gap));
      }
    }
  }

  void TakeMasks(ProbeRunner& runner) {
    for (int index = 0; index < kMaxMasks; ++index) {
      const std::optional<MaskProbes> mask = MaskProbes::Find(runner, arguments_, index);
      if (!mask) continue;
      for (const auto& [name, setup] : mask->Setups()) Probe(runner, name, {setup});
      mask->Check(runner, report_);
    }
  }

  void TakeVariants(ProbeRunner& runner) {
    std::vector<std::pair<std::string, WeightChoice>> variants = {
        {std::string(kNoBiases), {.zero_biases = true}}};
    for (const Repacking& repacking : runner.OtherPackings()) {
      variants.emplace_back(
          absl::StrCat("weight ", repacking.weight + 1, " with its ", repacking.description),
          WeightChoice{.repacking = repacking});
    }
    for (const auto& variant : variants) {
      Group(variant.first, [&] { TakeVariant(runner, variant.first, variant.second); });
    }
  }

  void TakeVariant(ProbeRunner& runner, const std::string& name, const WeightChoice& weights) {
    for (const battery::CoreProbe& probe : battery::kCoreProbes) {
      Probe(runner, absl::StrCat(name, "/", probe.name), CoreSetups(probe, weights));
    }
  }

  Subject& subject_;
  const Device& device_;
  const v1::Arguments& arguments_;
  const wire::RunRequest& request_;
  ServerLink& server_;
  wire::Probing report_;
};

}  // namespace

void RunProbes(Subject& subject, const Device& device, const v1::Arguments& arguments,
               const wire::RunRequest& request, ServerLink& server) {
  if (!CallArrays(arguments).empty()) Prober(subject, device, arguments, request, server).Run();
}

}  // namespace census
