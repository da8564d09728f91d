#include "client/check/pins.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "client/check/lock.h"
#include "client/errors.h"
#include "client/report/repro.h"

namespace census::client {
namespace {

std::string PinOf(const Config::Entry& entry) {
  return std::string(absl::StripPrefix(entry.same_as, "reference:"));
}

v1::Aspect AspectOf(int condition) {
  if (condition == v1::CONDITION_TRAINING) return v1::ASPECT_TRAINING;
  if (condition == v1::CONDITION_GRADIENTS) return v1::ASPECT_GRADIENT;
  return condition == v1::CONDITION_LOW_PRECISION ? v1::ASPECT_PRECISION : v1::ASPECT_OUTPUT;
}

// The first in which they differ, and that isn't allowed.
std::optional<v1::Aspect> FailingAspect(const v1::Diff& diff, const Aspects& allowed) {
  Aspects aspects;
  for (const int condition : diff.exceptions()) aspects.insert(AspectOf(condition));
  if (diff.verdict() != v1::VERDICT_SAME_EXCEPT || aspects.empty())
    aspects.insert(diff.verdict() == v1::VERDICT_INCONCLUSIVE ? v1::ASPECT_UNCHECKED
                                                              : v1::ASPECT_OUTPUT);
  for (const v1::Aspect aspect : aspects) {
    if (!allowed.contains(aspect)) return aspect;
  }
  return std::nullopt;
}

}  // namespace

Pins::Pins(const Options& options, const Config& config, const SourceTree& tree,
           const v1::GetServerInfoResponse& info)
    : options_(options),
      config_(config),
      tree_(tree),
      references_(info.references().begin(), info.references().end()) {
  for (const Config::Entry& entry : config.implementations) {
    const std::string pin = PinOf(entry);
    if (pin.empty() || IsReference(pin) || absl::StrContains(pin, ':') ||
        is_regular_file(config.root / pin))
      continue;
    const std::vector<std::string_view> names(references_.begin(), references_.end());
    throw BadInput(absl::StrCat(entry.place, ": same_as '", pin,
                                "' is no reference, FILE:SYMBOL or archive. Did you mean '",
                                Nearest(pin, names), "'?"));
  }
}

bool Pins::IsReference(const std::string& pin) const {
  return std::ranges::any_of(
      references_, [&](const std::string& known) { return absl::EqualsIgnoreCase(known, pin); });
}

Candidate Pins::CandidateFor(const std::string& pin) const {
  if (IsReference(pin)) return ParseCandidate("reference:" + pin, options_);
  for (const Config::Entry& twin : config_.implementations) {
    if (NameOf(twin.declaration) == pin && tree_.hashes().contains(twin.declaration.path()))
      return tree_.CandidateFor(twin.declaration);
  }
  return ParseCandidate((config_.root / pin).string(), options_);
}

void Pins::Judge(Session& session, const Subject& subject, Judged& judged) const {
  const Config::Entry& entry = subject.entry;
  const std::string pin = PinOf(entry);
  if (pin.empty()) return;
  if (pin == NameOf(entry.declaration) || pin == entry.declaration.path())
    throw BadInput(entry.place + ": same_as names this entry itself");
  const Candidate pinned = CandidateFor(pin);
  const Candidate own = tree_.CandidateFor(entry.declaration);
  const Terms terms = {.tolerance = entry.tolerance};
  const v1::Diff diff = RunDiff(session, options_, pinned, own, terms);
  if (diff.verdict() == v1::VERDICT_SAME) return;
  const std::optional<v1::Aspect> aspect = FailingAspect(diff, entry.allowed);
  if (!aspect) {
    judged.result.add_notes(
        absl::StrCat("Allowed: against ", pin, ", it is ", diff.summary(), "."));
    return;
  }
  const auto shown = std::ranges::find(diff.discrepancies(), *aspect, &v1::Discrepancy::aspect);
  const v1::Discrepancy& discrepancy =
      shown == diff.discrepancies().end() ? v1::Discrepancy::default_instance() : *shown;
  v1::Location line = diff.difference().b().location();
  if (line.path().empty() && !discrepancy.in_a() && !discrepancy.locations().empty())
    line = discrepancy.locations(0);
  v1::Problem& problem = judged.AddProblem(
      v1::PROBLEM_KIND_NOT_SAME_AS,
      absl::StrCat("It is not the same as ", pin, ", which ", entry.place, " pins it to."),
      line.path().empty() || !IsSourceForm(subject.found.form()) ? subject.location : line);
  problem.set_aspect(*aspect);
  *problem.mutable_diff() = diff;
  if (shown != diff.discrepancies().end()) *problem.mutable_discrepancy() = discrepancy;
  judged.Offer(ReproScript(diff, discrepancy, pinned, own, terms));
}

}  // namespace census::client
