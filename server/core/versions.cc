#include "server/core/versions.h"

#include <algorithm>
#include <map>

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "proto/support/words.h"
#include "server/core/arguments.h"
#include "server/core/probes.h"

namespace census {
namespace {

// 0, 0.0 and False are one default, and so are (1, 2) and [1, 2].
bool IsSameDefault(const std::string& a, const std::string& b) {
  const auto plain = [](const std::string& python) {
    return absl::StrReplaceAll(
        python, {{"False", "0"}, {"True", "1"}, {",)", "]"}, {"(", "["}, {")", "]"}});
  };
  if (a.starts_with('\'') || a.starts_with('"')) return a == b;
  double x = 0;
  double y = 0;
  return plain(a) == plain(b) ||
         (absl::SimpleAtod(plain(a), &x) && absl::SimpleAtod(plain(b), &y) && x == y);
}

// Ends the name of the entry among the defaults that lists a signature's positional parameters.
constexpr std::string_view kOrder = ".()";

// Census passes arguments by name, so no probe shows this. Callers seldom pass options by position.
void CompareOrder(const Hearing& hearing, const std::string& entry, v1::Diff& diff) {
  const wire::Plan& b = hearing.b.plan;
  const std::string& old_list = hearing.a.plan.defaults().at(entry);
  const std::vector<std::string> now = absl::StrSplit(b.defaults().at(entry), ", ");
  const std::string part = entry.substr(0, entry.size() - kOrder.size() + 1);
  std::vector<ptrdiff_t> required_places;
  bool has_moved = false;
  for (ptrdiff_t place = 0; const std::string_view name : absl::StrSplit(old_list, ", ")) {
    const std::string feature = absl::StrCat(part, name);
    const std::string& own = b.renamed().contains(feature) ? b.renamed().at(feature) : feature;
    const ptrdiff_t found = std::ranges::find(now, own.substr(part.size())) - now.begin();
    const bool is_kept = found < std::ssize(now);
    has_moved |= std::exchange(place, place + 1) != found && is_kept;
    if (is_kept && !hearing.a.plan.defaults().contains(feature)) required_places.push_back(found);
  }
  const std::string sentence =
      absl::StrCat("The positional arguments of ", part.substr(0, part.size() - 1), " were (",
                   old_list, "), and are (", b.defaults().at(entry), ").");
  if (hearing.versions && !std::ranges::is_sorted(required_places)) {
    AddDiscrepancy(v1::ASPECT_DEFAULTS, sentence, diff).set_reading(entry);
  } else if (has_moved) {
    diff.add_notes(sentence);
  }
}

// Starts the name of an entry among the defaults that says how the loader made the code run.
constexpr std::string_view kRepaired = "repaired.";

// A `forward` that is misspelt would otherwise pass as another entry, with the same values.
void CompareRepairs(const Hearing& hearing, v1::Diff& diff) {
  const auto& before = hearing.a.plan.defaults();
  const auto& now = hearing.b.plan.defaults();
  for (const auto& [name, how] : std::map<std::string, std::string>(now.begin(), now.end())) {
    if (!name.starts_with(kRepaired) || (before.contains(name) && before.at(name) == how)) continue;
    if (hearing.versions) {
      AddDiscrepancy(v1::ASPECT_UNCHECKED,
                     absl::StrCat("The new code runs only because Census ", how, "."), diff);
    } else {
      diff.add_notes(absl::StrCat("B runs only because Census ", how, "."));
    }
  }
}

// Sorted by name.
std::map<std::string, std::string> DefaultsOf(const wire::Plan& plan) {
  std::map<std::string, std::string> defaults(plan.defaults().begin(), plan.defaults().end());
  std::erase_if(defaults, [](const auto& entry) { return entry.first.starts_with(kRepaired); });
  return defaults;
}

void CompareDefaults(const Hearing& hearing, v1::Diff& diff) {
  const wire::Plan& b = hearing.b.plan;
  std::map<std::string, std::string> added = DefaultsOf(b);
  for (const auto& [name, value] : DefaultsOf(hearing.a.plan)) {
    const auto now = added.extract(b.renamed().contains(name) ? b.renamed().at(name) : name);
    if (name.ends_with(kOrder)) {
      if (now) CompareOrder(hearing, name, diff);
      continue;
    }
    if (now ? IsSameDefault(value, now.mapped()) : !hearing.versions) continue;
    if (hearing.versions) {
      AddDiscrepancy(v1::ASPECT_DEFAULTS,
                     absl::StrCat("The default of ", name.substr(name.find('.') + 1), " was ",
                                  value, ", and is ", now ? now.mapped() : "gone", "."),
                     diff)
          .set_reading(name);
    } else {
      diff.add_notes(absl::StrCat("The default of ", name, " is ", value, " in A, and ",
                                  now.mapped(), " in B."));
    }
  }
  if (!hearing.versions) return;
  for (const auto& [name, value] : added) {
    if (!name.ends_with(kOrder))
      diff.add_notes(absl::StrCat("The default ", name, " = ", value, " is new."));
  }
  for (const auto& [before, now] :
       std::map<std::string, std::string>(b.renamed().begin(), b.renamed().end()))
    diff.add_notes(absl::StrCat(before, " seems to be ", now, " now."));
}

// "ignores argument mask"
std::string NameOf(const v1::Finding& finding) {
  if (finding.kind() == v1::FINDING_KIND_UNSPECIFIED) return finding.evidence();
  // It names only the first mask that leaks, and to mend that one brings nothing new.
  if (finding.kind() == v1::FINDING_KIND_LEAKS_PADDING) return Spoken(finding.kind());
  return absl::StrCat(Spoken(finding.kind()), finding.argument().empty() ? "" : " ",
                      finding.argument(),
                      probes::Named(finding.probe()).raises_dropout ? " with dropout" : "");
}

std::string AsNew(const v1::Finding& finding) {
  return absl::StrCat("It has a new finding, ", NameOf(finding), ": ", finding.evidence(), ".");
}

void AddNewFinding(const v1::Finding& finding, v1::Diff& diff) {
  v1::Discrepancy& discrepancy = AddDiscrepancy(v1::ASPECT_FINDINGS, AsNew(finding), diff);
  *discrepancy.mutable_finding() = finding;
  if (finding.has_location()) *discrepancy.add_locations() = finding.location();
}

bool HasNewOption(const Hearing& hearing) {
  return std::ranges::any_of(hearing.b.plan.defaults(), [&](const auto& entry) {
    return entry.first.starts_with("init.") && !hearing.a.plan.defaults().contains(entry.first);
  });
}

void CompareFindings(const Hearing& hearing, const std::vector<v1::Finding>& before,
                     std::vector<v1::Finding> now, v1::Diff& diff) {
  for (v1::Finding& finding : now) {
    for (const auto& [old_name, name] : hearing.b.plan.renamed()) {
      if (name == "call." + finding.argument())
        finding.set_argument(old_name.substr(old_name.find('.') + 1));
    }
    if (std::ranges::count(before, NameOf(finding), NameOf) > 0) continue;
    const std::string sentence = AsNew(finding);
    // That probe raises the new rates too. Planned probes compare the two under the old ones.
    if (probes::Named(finding.probe()).raises_dropout && HasNewOption(hearing)) {
      diff.add_notes(sentence);
    } else if (finding.kind() >= v1::FINDING_KIND_CACHE_DISAGREES && !finding.excuse().empty()) {
      diff.add_notes(absl::StrCat(sentence, " It is probably no fault: ", finding.excuse(), "."));
    } else if (hearing.a.not_checked.contains(finding.kind())) {
      diff.add_notes(absl::StrCat("It has a finding that the old code could not be checked for, ",
                                  NameOf(finding), ": ", finding.evidence(), "."));
    } else {
      AddNewFinding(finding, diff);
    }
  }
  for (const auto& [kind, reason] : hearing.b.not_checked) {
    if (!hearing.a.not_checked.contains(kind))
      diff.add_notes(absl::StrCat("It can't be checked for ", Spoken(kind), " now: ", reason, "."));
  }
  for (const v1::Finding& finding : before) {
    if (std::ranges::count(now, NameOf(finding), NameOf) == 0 &&
        !hearing.b.not_checked.contains(finding.kind()))
      diff.add_notes(absl::StrCat("A finding is gone: ", NameOf(finding), "."));
  }
}

// The name of an argument that B changes in place on this probe, and A leaves as it was.
std::optional<std::string> NewlyChanged(const wire::Observed* a, const wire::Observed* b,
                                        v1::Aspect aspect) {
  const v1::Showing* before = ShowingOf(a, aspect);
  const v1::Showing* now = ShowingOf(b, aspect);
  if (before == nullptr || now == nullptr || before->has_refusal()) return std::nullopt;
  int input = 0;
  for (const v1::Invocation& call : b->calls()) {
    for (const std::string& name : ArrayNames(call.arguments())) {
      if (absl::c_contains(now->changed_inputs(), input) &&
          !absl::c_contains(before->changed_inputs(), input))
        return name;
      ++input;
    }
  }
  return std::nullopt;
}

// The battery looks for this finding only in evaluation mode, and without any option.
void CompareChangedInputs(const Hearing& hearing, v1::Diff& diff) {
  if (std::ranges::any_of(diff.discrepancies(), [](const v1::Discrepancy& known) {
        return known.finding().kind() == v1::FINDING_KIND_MUTATES_INPUT;
      }))
    return;
  for (const v1::PlannedProbe& probe : hearing.shared) {
    for (const v1::Aspect aspect : {v1::ASPECT_OUTPUT, v1::ASPECT_TRAINING}) {
      const std::optional<std::string> name =
          NewlyChanged(hearing.a.Find(probe.name()), hearing.b.Find(probe.name()), aspect);
      if (!name) continue;
      v1::Finding finding;
      finding.set_kind(v1::FINDING_KIND_MUTATES_INPUT);
      finding.set_argument(*name);
      finding.set_evidence(absl::StrCat("on the probe \"", probe.name(), "\", the call changed `",
                                        *name, "`",
                                        aspect == v1::ASPECT_TRAINING ? " in training mode" : ""));
      AddNewFinding(finding, diff);
      return;
    }
  }
}

}  // namespace

void AddDescribed(const Hearing& hearing, v1::Diff& diff) {
  CompareRepairs(hearing, diff);
  if (hearing.related) CompareDefaults(hearing, diff);
  if (hearing.versions && hearing.a.findings && hearing.b.findings)
    CompareFindings(hearing, *hearing.a.findings, *hearing.b.findings, diff);
  if (hearing.versions) CompareChangedInputs(hearing, diff);
  for (const Testimony* side : {&hearing.a, &hearing.b}) {
    for (const std::string& note : side->plan.notes()) {
      if (std::ranges::count(diff.notes(), note) == 0) diff.add_notes(note);
    }
  }
}

v1::Record RecordOf(const Testimony& testimony) {
  v1::Record record;
  *record.mutable_base() = testimony.plan.base();
  *record.mutable_defaults() = testimony.plan.defaults();
  for (const v1::Finding& finding : testimony.findings.value_or(std::vector<v1::Finding>()))
    record.add_findings(NameOf(finding));
  for (const auto& [kind, _] : testimony.not_checked) record.add_not_checked(kind);
  for (const wire::Observed& observed : testimony.observed) {
    v1::Observation kept = observed.observation();
    const bool is_first = record.observations().empty();
    if (!is_first) kept.clear_checkpoint();
    kept.mutable_probe()->clear_needs();
    kept.clear_showings();
    for (const v1::Showing& showing : observed.observation().showings()) {
      if (is_first || showing.aspect() != v1::ASPECT_INITIALISATION)
        *kept.add_showings() = Condensed(showing);
    }
    if (is_first || !std::ranges::all_of(kept.showings(), &v1::Showing::has_refusal))
      *record.add_observations() = std::move(kept);
  }
  return record;
}

Testimony TestimonyOf(const v1::Record& record) {
  Testimony testimony{.findings = std::vector<v1::Finding>()};
  *testimony.plan.mutable_base() = record.base();
  *testimony.plan.mutable_defaults() = record.defaults();
  for (const v1::Observation& observation : record.observations()) {
    *testimony.plan.add_probes() = observation.probe();
    *testimony.observed.emplace_back().mutable_observation() = observation;
  }
  // A record has only the name of a finding.
  for (const std::string& name : record.findings())
    testimony.findings->emplace_back().set_evidence(name);
  for (const int kind : record.not_checked())
    testimony.not_checked[static_cast<v1::FindingKind>(kind)];
  return testimony;
}

}  // namespace census
