#include "server/core/verdict.h"

#include <algorithm>
#include <optional>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/words.h"
#include "server/core/comparison.h"
#include "server/core/layouts.h"
#include "server/core/probes.h"
#include "server/core/result.h"

namespace census {
namespace {

using probes::kUnit;

const wire::ProbeResult* Find(const wire::Probing& probing, const Probe& probe,
                              wire::Variant variant = wire::VARIANT_UNSPECIFIED) {
  const auto found = std::ranges::find_if(probing.probes(), [&](const wire::ProbeResult& result) {
    return result.name() == probe.name && result.variant() == variant;
  });
  return found == probing.probes().end() ? nullptr : &*found;
}

bool HaveOneShape(const wire::ProbeResult& a, const wire::ProbeResult& b) {
  return std::ranges::equal(a.output().arrays(0).shape(), b.output().arrays(0).shape());
}

void AddException(const Probe& probe, v1::Diff& diff) {
  if (std::ranges::count(diff.exceptions(), probe.condition) == 0)
    diff.add_exceptions(probe.condition);
}

std::string Summary(const v1::Diff& diff) {
  std::vector<std::string> conditions;
  for (const int condition : diff.exceptions())
    conditions.push_back(Spoken(static_cast<v1::Condition>(condition)));
  const std::string except =
      conditions.empty() ? "" : " except on " + absl::StrJoin(conditions, ", ");
  switch (diff.verdict()) {
    case v1::VERDICT_SAME_APART_FROM_BIASES:
      return "the same apart from biases" + except;
    case v1::VERDICT_SAME_APART_FROM_PACKING:
      return "the same apart from the layout of weights" + except;
    case v1::VERDICT_SAME_APART_FROM_AXES:
      return "the same apart from the order of the batch and the sequence" + except;
    case v1::VERDICT_DIFFERENT:
      return "different";
    case v1::VERDICT_INCONCLUSIVE:
      return "inconclusive: " + diff.reason();
    default:
      return "the same" + except;
  }
}

void Conclude(v1::Verdict verdict, v1::Diff& diff) {
  diff.set_verdict(verdict);
  diff.set_summary(Summary(diff));
}

std::string WhyNotComparable(const Examined& a, const Examined& b) {
  for (const auto& [label, side] : {std::pair("A", &a), std::pair("B", &b)}) {
    const v1::Member& member = side->member;
    if (member.outcome() != v1::OUTCOME_COMPARED) {
      return absl::StrCat(label, " was not compared (", Spoken(member.outcome()), ")");
    }
    const wire::ProbeResult* unit = Find(side->probing, kUnit);
    if (unit == nullptr || !unit->has_output())
      return absl::StrCat(label, " has no probes: ", member.no_family_reason());
  }
  if (a.member.bucket() == b.member.bucket()) return "";
  return absl::StrCat("they take different inputs, ", a.member.bucket(), " and ",
                      b.member.bucket());
}

bool IsPlain(const v1::PlannedProbe& probe) {
  return probe.sizes().empty() && probe.init().empty() && probe.calls().empty() &&
         probe.inputs() == v1::INPUTS_UNSPECIFIED;
}

// Compares the two sides probe by probe.
class ProbeComparison {
 public:
  ProbeComparison(const Examined& a, const Examined& b, double tolerance, v1::Diff& diff)
      : a_(a), b_(b), tolerance_(tolerance), diff_(diff) {}

  void Take(const Probe& probe) {
    const wire::ProbeResult* a = Find(a_.probing, probe);
    const wire::ProbeResult* b = Find(b_.probing, probe);
    if (probe.raises_dropout) {
      if (a == nullptr) a = Find(a_.probing, kUnit);
      if (b == nullptr) b = Find(b_.probing, kUnit);
    }
    const bool a_ran = a != nullptr && a->has_output();
    const bool b_ran = b != nullptr && b->has_output();
    // Each side took the first sizes that it accepts, which need not be the other's.
    if (a_ran && b_ran && probe.sizes == Probe::Sizes::kOther && !HaveOneShape(*a, *b)) {
      one_sided_.emplace_back(probe.name);
    } else if (a_ran && b_ran) {
      Record(probe, Compare(a->output().arrays(0), b->output().arrays(0), tolerance_));
    } else if (a_ran != b_ran) {
      const Examined& other = a_ran ? b_ : a_;
      const wire::ProbeResult* refused = a_ran ? b : a;
      // An archive refuses other shapes by its nature, which says nothing of its computation.
      if (refused != nullptr && probe.is_core && !probe.MayBeRefused() &&
          !IsArchive(other.member.form())) {
        Record(probe, Refused(a_ran, refused->refusal()));
      } else if (probe.mask == Probe::Mask::kOneHidden && probe.mask_index == 0 &&
                 other.probing.has_refused_mask() && !IsArchive(other.member.form())) {
        Record(probe, Refused(a_ran, other.probing.refused_mask()));
      } else {
        one_sided_.emplace_back(probe.name);
      }
    }
  }

  void TakeFurtherOutputs() {
    const auto& a = Find(a_.probing, kUnit)->output().arrays();
    const auto& b = Find(b_.probing, kUnit)->output().arrays();
    std::optional<v1::Difference> difference;
    if (a.size() != b.size()) {
      difference.emplace().set_mismatch(
          absl::StrCat("A returns ", a.size(), " arrays, and B ", b.size()));
    }
    for (int i = 1; i < a.size() && !difference; ++i) difference = Compare(a[i], b[i], tolerance_);
    if (std::max(a.size(), b.size()) > 1) Record(probes::kFurtherOutputs, difference);
  }

  const std::vector<std::string>& one_sided() const { return one_sided_; }

 private:
  static v1::Difference Refused(bool by_b, const v1::Failure& refusal) {
    v1::Difference difference;
    difference.set_mismatch(absl::StrCat(by_b ? "B" : "A", " refuses it: ", refusal.exception(),
                                         ": ", refusal.message()));
    *(by_b ? difference.mutable_b() : difference.mutable_a())->mutable_location() =
        refusal.location();
    return difference;
  }

  void Record(const Probe& probe, std::optional<v1::Difference> difference) {
    (difference ? diff_.add_differing_probes() : diff_.add_agreeing_probes())->assign(probe.name);
    if (!difference || diff_.has_difference()) return;
    difference->set_probe(probe.name);
    *diff_.mutable_difference() = *std::move(difference);
  }

  const Examined& a_;
  const Examined& b_;
  double tolerance_;
  v1::Diff& diff_;
  std::vector<std::string> one_sided_;
};

void AddNotes(const Examined& a, const Examined& b, const ProbeComparison& comparison,
              v1::Diff& diff) {
  if (!comparison.one_sided().empty()) {
    diff.add_notes(absl::StrCat(
        "Only one side takes these probes: ", absl::StrJoin(comparison.one_sided(), ", "), "."));
  }
  if (a.probing.inexact() || b.probing.inexact()) {
    diff.add_notes(absl::StrCat("An archive has float32 constants, so relative gaps under ",
                                ToleranceFor(a, b), " count as agreement."));
  }
  if (IsArchive(a.member.form()) || IsArchive(b.member.form())) {
    diff.add_notes(
        "An archive's saved weights play no part here: they are replaced by canonical ones.");
  }
}

// The core probes on which two variants differ, or nothing unless they agree on the unit probe.
std::optional<std::vector<Probe>> Agreement(const wire::Probing& a, wire::Variant of_a,
                                            const wire::Probing& b, wire::Variant of_b,
                                            double tolerance) {
  std::vector<Probe> differing;
  for (const Probe& core : probes::Core()) {
    const wire::ProbeResult* x = Find(a, core, of_a);
    const wire::ProbeResult* y = Find(b, core, of_b);
    const bool both_ran = x != nullptr && y != nullptr && x->has_output() && y->has_output() &&
                          (core.sizes != Probe::Sizes::kOther || HaveOneShape(*x, *y));
    const bool differ =
        both_ran && Compare(x->output().arrays(0), y->output().arrays(0), tolerance);
    if (core.name == kUnit.name && (differ || !both_ran)) return std::nullopt;
    if (differ) differing.push_back(core);
  }
  return differing;
}

}  // namespace

double ToleranceFor(const Examined& a, const Examined& b) {
  return a.probing.inexact() || b.probing.inexact() ? 1e-5 : 1e-10;
}

v1::Diff Judge(const Examined& a, const Examined& b, double tolerance) {
  v1::Diff diff;
  *diff.mutable_a() = a.member;
  *diff.mutable_b() = b.member;
  diff.set_caveat(kCaveat);
  diff.set_reason(WhyNotComparable(a, b));
  if (!diff.reason().empty()) {
    Conclude(v1::VERDICT_INCONCLUSIVE, diff);
    return diff;
  }

  ProbeComparison comparison(a, b, tolerance, diff);
  std::set<std::string_view> taken;
  for (const Examined* side : {&a, &b}) {
    for (const wire::ProbeResult& result : side->probing.probes()) {
      const Probe probe = probes::Named(result.name());
      if (taken.insert(probe.name).second) comparison.Take(probe);
    }
  }
  comparison.TakeFurtherOutputs();
  AddNotes(a, b, comparison, diff);

  const auto is_lost = [&](const Probe& core) {
    return !core.MayBeRefused() &&
           (Find(a.probing, core) == nullptr || Find(b.probing, core) == nullptr);
  };
  if (diff.difference().probe() != kUnit.name) {
    for (const std::string& probe : diff.differing_probes())
      AddException(probes::Named(probe), diff);
    if (diff.has_difference()) {
      Conclude(v1::VERDICT_SAME_EXCEPT, diff);
    } else if (std::ranges::any_of(probes::Core(), is_lost)) {
      diff.set_reason("a core probe hit a limit");
      Conclude(v1::VERDICT_INCONCLUSIVE, diff);
    } else {
      Conclude(v1::VERDICT_SAME, diff);
    }
  } else if (a.probing.own_weights() || b.probing.own_weights()) {
    diff.set_reason(absl::StrCat("their outputs differ, but ", a.probing.own_weights() ? "A" : "B",
                                 " uses weights or random constants that could not be replaced"));
    Conclude(v1::VERDICT_INCONCLUSIVE, diff);
  } else {
    Conclude(v1::VERDICT_DIFFERENT, diff);
  }
  return diff;
}

bool AgreeAtUnitScale(const v1::Diff& diff) {
  return diff.verdict() == v1::VERDICT_SAME || diff.verdict() == v1::VERDICT_SAME_EXCEPT;
}

bool Reconsider(const wire::Probing& a, const wire::Probing& b, bool have_one_layout,
                double tolerance, v1::Diff& diff) {
  using enum wire::Variant;
  const auto accept = [&](v1::Verdict verdict, wire::Variant of_a, wire::Variant of_b) {
    const auto differing = Agreement(a, of_a, b, of_b, tolerance);
    if (!differing) return false;
    for (const Probe& probe : *differing) AddException(probe, diff);
    Conclude(verdict, diff);
    return true;
  };
  if (accept(v1::VERDICT_SAME_APART_FROM_AXES, VARIANT_UNSPECIFIED, VARIANT_SWAPPED_AXES)) {
    diff.add_notes("They agree once B's inputs and outputs have their first two axes swapped.");
    return true;
  }
  // Sides with the same biases differ in what they do with them.
  return !have_one_layout &&
         accept(v1::VERDICT_SAME_APART_FROM_BIASES, VARIANT_NO_BIASES, VARIANT_NO_BIASES);
}

void JudgeLayouts(const Examined& a, const Examined& b, bool is_read_differently, double tolerance,
                  v1::Diff& diff) {
  if (!AgreeAtUnitScale(diff)) return;
  const auto& named_a = a.probing.by_name().arrays();
  const auto& named_b = b.probing.by_name().arrays();
  const bool have_one_layout = HaveOneLayout(a.probing, b.probing);
  is_read_differently |= have_one_layout && !named_a.empty() && !named_b.empty() &&
                         Compare(named_a[0], named_b[0], tolerance);
  if (is_read_differently || !have_one_layout) {
    for (v1::Correspondence& pair : Correspondences(a.probing, b.probing))
      *diff.add_corresponding_weights() = std::move(pair);
  }
  if (!is_read_differently) return;
  diff.add_notes("Both would load one checkpoint, and compute different things with it.");
  Conclude(v1::VERDICT_SAME_APART_FROM_PACKING, diff);
}

void Amend(const Hearing& hearing, const v1::Diff& planned, bool overrules, v1::Diff& diff) {
  if (overrules) {
    diff.clear_difference();
    diff.clear_exceptions();
    diff.clear_reason();
    diff.clear_differing_probes();
    diff.set_verdict(v1::VERDICT_SAME);
  }
  diff.MergeFrom(planned);
  const bool was_same = diff.verdict() == v1::VERDICT_SAME;
  v1::Verdict verdict = diff.verdict();
  for (const v1::Discrepancy& found : planned.discrepancies()) {
    if (found.aspect() > v1::ASPECT_PRECISION || !was_same) continue;
    if (!diff.has_difference()) *diff.mutable_difference() = found.difference();
    const bool is_plain = found.aspect() == v1::ASPECT_OUTPUT && IsPlain(found.probe());
    verdict = is_plain || verdict == v1::VERDICT_DIFFERENT ? v1::VERDICT_DIFFERENT
                                                           : v1::VERDICT_SAME_EXCEPT;
    static constexpr std::array kConditions = {v1::CONDITION_UNSPECIFIED, v1::CONDITION_OTHER_CALLS,
                                               v1::CONDITION_TRAINING, v1::CONDITION_GRADIENTS,
                                               v1::CONDITION_LOW_PRECISION};
    if (verdict == v1::VERDICT_SAME_EXCEPT) diff.add_exceptions(kConditions.at(found.aspect()));
  }
  if (verdict == v1::VERDICT_SAME && !LostProbes(hearing).empty()) {
    diff.set_reason("some probes hit a limit");
    verdict = v1::VERDICT_INCONCLUSIVE;
  }
  Conclude(verdict, diff);
}

void JudgeVersions(v1::Diff& diff) {
  std::set<v1::Aspect> aspects;
  for (const v1::Discrepancy& found : diff.discrepancies()) {
    aspects.insert(found.aspect());
    if (!diff.has_difference() && found.has_difference())
      *diff.mutable_difference() = found.difference();
  }
  diff.set_caveat(kCaveat);
  if (aspects == std::set{v1::ASPECT_UNCHECKED}) {
    diff.set_reason("not all of it was checked");
    Conclude(v1::VERDICT_INCONCLUSIVE, diff);
  } else {
    Conclude(aspects.empty() ? v1::VERDICT_SAME : v1::VERDICT_DIFFERENT, diff);
  }
}

}  // namespace census
