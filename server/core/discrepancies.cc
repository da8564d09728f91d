#include "server/core/discrepancies.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/phrases.h"
#include "proto/support/words.h"
#include "server/core/arguments.h"
#include "server/core/coverage.h"

namespace census {
namespace {

constexpr std::string_view kNoLongerLoads = "the old state_dict no longer loads: ";

using enum Contrast::Kind;

constexpr std::array kObservedAspects = {v1::ASPECT_OUTPUT, v1::ASPECT_TRAINING,
                                         v1::ASPECT_GRADIENT, v1::ASPECT_PRECISION,
                                         v1::ASPECT_INITIALISATION};

// The feature as the other side would name it.
std::string Renamed(const std::string& feature, const wire::Plan& b) {
  const size_t end = std::min(feature.find_first_of(".=", feature.find('.') + 1), feature.size());
  for (const auto& [before, now] : b.renamed()) {
    if (feature.substr(0, end) == before) return now + feature.substr(end);
  }
  return feature;
}

std::string ContentOf(v1::PlannedProbe probe) {
  probe.clear_name();
  probe.clear_needs();
  return Canonical(probe);
}

// Code with arguments of its own may have limits that the fit chose for it.
bool KeepsTheSizes(const v1::PlannedProbe& probe) {
  return probe.init().empty() && probe.calls().empty() &&
         std::ranges::all_of(probe.sizes(), [](const auto& size) {
           return size.first == "batch" || size.first == "axis0";
         });
}

// Code with arguments of its own may also read a size as another axis.
bool HaveOneInput(const wire::Observed& a, const wire::Observed& b) {
  if (a.calls().empty() || b.calls().empty() || a.observation().probe().sizes().empty())
    return true;
  return std::ranges::equal(CallArrays(a.calls(0).arguments()), CallArrays(b.calls(0).arguments()),
                            [](const v1::Array& x, const v1::Array& y) {
                              return std::ranges::equal(x.shape(), y.shape());
                            });
}

// Torch refuses arrays whose shapes don't fit, where a kernel just reads on.
bool IsUncheckedByAKernel(const Hearing& hearing, const v1::Showing& a, const v1::Showing& b) {
  const auto is_refused_by_torch = [](const Testimony& side, const v1::Showing& showing) {
    return side.plan.kernels().empty() && showing.refusal().exception() == "RuntimeError";
  };
  return hearing.HasKernels() && (is_refused_by_torch(hearing.a, a) ||
                                  (!hearing.versions && is_refused_by_torch(hearing.b, b)));
}

void NoteKernels(const Hearing& hearing, v1::Diff& diff) {
  for (const auto& [label, side] : {std::pair("A", &hearing.a), std::pair("B", &hearing.b)}) {
    const auto& kernels = side->plan.kernels();
    if (kernels.empty()) continue;
    diff.add_notes(absl::StrCat(label, " launches ", Count(kernels.size(), "Triton kernel"), ": ",
                                absl::StrJoin(kernels, ", "), "."));
  }
  diff.add_notes(
      absl::StrCat("A kernel is written for float32, so a gap counts only if it is over ",
                   kFloat32Margin, " times the error that float32 itself gives that result."));
}

// What one aspect of a probe builds on. Once that differs, this one says nothing new.
bool IsOvershadowed(const Hearing& hearing, const v1::PlannedProbe& probe, v1::Aspect aspect) {
  if (aspect != v1::ASPECT_TRAINING && aspect != v1::ASPECT_GRADIENT) return false;
  if (ContrastOn(hearing, probe, v1::ASPECT_OUTPUT).kind == kDiffer) return true;
  return aspect == v1::ASPECT_GRADIENT &&
         ContrastOn(hearing, probe, v1::ASPECT_TRAINING).kind == kDiffer;
}

class Collector {
 public:
  Collector(const Hearing& hearing, v1::Diff& diff) : hearing_(hearing), diff_(diff) {}

  void Run() {
    for (const v1::PlannedProbe& probe : hearing_.shared) Take(probe);
    std::vector<std::string> alone;
    for (const v1::PlannedProbe& probe : hearing_.of_b_alone) {
      const wire::Observed* own = hearing_.b.Find(probe.name());
      if (own == nullptr) continue;
      alone.push_back(probe.name());
      for (const v1::Showing& showing : own->observation().showings()) {
        if (!showing.has_refusal()) ran_b_.Add(*own, showing.aspect());
      }
    }
    if (hearing_.HasKernels()) NoteKernels(hearing_, diff_);
    if (!alone.empty())
      diff_.add_notes(absl::StrCat("These use what is new, and have nothing to be compared with: ",
                                   absl::StrJoin(alone, "; "), "."));
    if (!left_out_.empty())
      diff_.add_notes(
          absl::StrCat("These probes suit only one side: ", absl::StrJoin(left_out_, "; "), "."));
    for (auto& [_, discrepancy] : found_) *diff_.add_discrepancies() = std::move(discrepancy);
    if (const std::vector<std::string> lost = LostProbes(hearing_); !lost.empty()) {
      AddDiscrepancy(
          v1::ASPECT_UNCHECKED,
          absl::StrCat(
              "These probes hit a limit or ended their process: ", absl::StrJoin(lost, "; "),
              ". Give it more time with --timeout, or declare smaller sizes in census.toml."),
          diff_);
    }
    if (!hearing_.a_is_record) AddUnrun(hearing_, ran_a_, ran_b_, diff_);
  }

 private:
  void Take(const v1::PlannedProbe& probe) {
    const wire::Observed* a = hearing_.a.Find(probe.name());
    const wire::Observed* b = hearing_.b.Find(probe.name());
    if (a == nullptr || b == nullptr) return;
    if (!HasSameWeights(probe, *a, *b)) return;
    // Only a side that had to be given its weights by force shows this aspect.
    const v1::Showing* forced = ShowingOf(b, v1::ASPECT_CHECKPOINT);
    if (hearing_.versions && forced != nullptr && ShowingOf(a, v1::ASPECT_CHECKPOINT) == nullptr) {
      Add(probe, v1::ASPECT_CHECKPOINT,
          {.kind = kDiffer, .what = absl::StrCat(kNoLongerLoads, forced->refusal().message())});
    }
    bool tells = false;
    for (const v1::Aspect aspect : kObservedAspects) {
      const Contrast contrast = ContrastOn(hearing_, probe, aspect);
      if (contrast.kind == kSilent) continue;
      tells |= aspect != v1::ASPECT_INITIALISATION;
      ran_a_.Add(*a, aspect);
      ran_b_.Add(*b, aspect);
      if (!IsOvershadowed(hearing_, probe, aspect)) Add(probe, aspect, contrast);
    }
    const auto raises = [](const wire::Observed* own) {
      const v1::Showing* output = ShowingOf(own, v1::ASPECT_OUTPUT);
      return output != nullptr && output->has_refusal();
    };
    if (!tells && raises(a) != raises(b) && !hearing_.with_archive)
      left_out_.push_back(probe.name());
    if (tells) diff_.set_planned_probe_count(diff_.planned_probe_count() + 1);
    if (probe.declared() && !tells) AddDeclaredInVain(*b, diff_);
  }

  // Reports why not.
  bool HasSameWeights(const v1::PlannedProbe& probe, const wire::Observed& a,
                      const wire::Observed& b) {
    if (!hearing_.IsByName() && !(a.load_error().empty() && b.load_error().empty())) {
      left_out_.push_back(probe.name());
      return false;
    }
    const auto layout_of = [](const wire::Observed* own) {
      return own != nullptr ? own->observation().layout() : "";
    };
    const std::string& first = hearing_.shared.front().name();
    std::string why = b.load_error().empty() ? "" : absl::StrCat(kNoLongerLoads, b.load_error());
    // A record has the checkpoint of its first probe alone.
    const bool is_by_own_names =
        hearing_.a_is_record && layout_of(&a) != layout_of(hearing_.a.Find(first));
    if (why.empty() && is_by_own_names && !layout_of(&b).empty() &&
        layout_of(&a) != layout_of(&b)) {
      // Where that one differs too, a load hook has converted it.
      if (layout_of(hearing_.a.Find(first)) != layout_of(hearing_.b.Find(first))) {
        left_out_.push_back(probe.name());
        return false;
      }
      why = "its state_dict has other names or shapes";
    }
    if (why.empty()) return true;
    if (hearing_.versions) {
      Add(probe, v1::ASPECT_CHECKPOINT, {.kind = kDiffer, .what = why});
    } else {
      left_out_.push_back(probe.name());
    }
    if (hearing_.a_is_record) AddNeedsOldCode("The lock's numbers are for the old state_dict");
    return false;
  }

  void AddNeedsOldCode(std::string_view why) {
    if (std::exchange(needs_old_code_, true)) return;
    AddDiscrepancy(
        v1::ASPECT_UNCHECKED,
        absl::StrCat(
            why,
            ", so what it computes could not be compared. Give the old code with --base REVISION."),
        diff_);
  }

  void Add(const v1::PlannedProbe& probe, v1::Aspect aspect, const Contrast& contrast) {
    if (contrast.kind == kAgree) return;
    if (contrast.kind == kNote && aspect != v1::ASPECT_INITIALISATION && hearing_.a_is_record &&
        probe.name() == hearing_.shared.front().name())
      AddNeedsOldCode("The lock's numbers are of an output with NaNs");
    const std::string sentence =
        absl::StrCat("On the probe \"", probe.name(), "\", ", contrast.what, ".");
    if (contrast.kind == kNote || (aspect == v1::ASPECT_INITIALISATION && !hearing_.versions)) {
      if (noted_.insert(aspect).second)
        diff_.add_notes(aspect == v1::ASPECT_INITIALISATION && contrast.kind == kDiffer
                            ? "They are initialised differently: " + contrast.what + "."
                            : sentence);
      return;
    }
    const auto [entry, is_first] = found_.try_emplace(aspect);
    v1::Discrepancy& found = entry->second;
    found.add_differing_probes(probe.name());
    found.set_largest_gap(std::max(found.largest_gap(), contrast.gap));
    if (!is_first) return;
    const wire::Observed& a = *hearing_.a.Find(probe.name());
    const wire::Observed& b = *hearing_.b.Find(probe.name());
    found.set_aspect(aspect);
    found.set_message(sentence);
    *found.mutable_probe() = probe;
    *found.mutable_calls_a() = a.calls();
    *found.mutable_calls_b() = b.calls();
    *found.mutable_checkpoint() = b.observation().checkpoint();
    *found.mutable_difference() = contrast.difference;
    found.mutable_difference()->set_probe(probe.name());
    found.set_reading(contrast.label);
    found.set_by_distribution(contrast.by_distribution);
    if (contrast.difference.b().has_location())
      *found.add_locations() = contrast.difference.b().location();
    if (!hearing_.versions || hearing_.a_is_record) return;
    Coverage ran;
    ran.Add(b, aspect == v1::ASPECT_INITIALISATION ? v1::ASPECT_OUTPUT : aspect);
    for (const wire::Statement* changed : Changed(hearing_.b.plan, hearing_.a.plan)) {
      if (ran.Has(*changed) || aspect == v1::ASPECT_CHECKPOINT)
        AddOnce(changed->location(), *found.mutable_locations());
    }
  }

  const Hearing& hearing_;
  v1::Diff& diff_;
  std::map<v1::Aspect, v1::Discrepancy> found_;
  std::set<v1::Aspect> noted_;
  std::vector<std::string> left_out_ = hearing_.left_out;
  bool needs_old_code_ = false;
  Coverage ran_a_;
  Coverage ran_b_;
};

}  // namespace

const wire::Observed* Testimony::Find(const std::string& probe) const {
  const auto found = std::ranges::find_if(observed, [&](const wire::Observed& own) {
    return own.observation().probe().name() == probe;
  });
  return found == observed.end() ? nullptr : &*found;
}

const v1::Showing* ShowingOf(const wire::Observed* observed, v1::Aspect aspect) {
  if (observed == nullptr) return nullptr;
  const auto& showings = observed->observation().showings();
  const auto found = std::ranges::find(showings, aspect, &v1::Showing::aspect);
  return found == showings.end() ? nullptr : &*found;
}

void ChooseProbes(Hearing& hearing) {
  const wire::Plan& b = hearing.b.plan;
  std::set<std::string> of_a;
  for (const std::string& feature : hearing.a.plan.features()) of_a.insert(Renamed(feature, b));
  const std::set<std::string> of_b(b.features().begin(), b.features().end());
  std::set<std::string> contents;
  std::set<std::string> names;
  for (const wire::Plan* plan : {&std::as_const(hearing).a.plan, &b}) {
    for (v1::PlannedProbe probe : plan->probes()) {
      const auto has_all = [&](const std::set<std::string>& features) {
        return std::ranges::all_of(probe.needs(), [&](const std::string& need) {
          return features.contains(plan == &b ? need : Renamed(need, b));
        });
      };
      if (!contents.insert(ContentOf(probe)).second) continue;
      while (!names.insert(probe.name()).second) *probe.mutable_name() += "'";
      // A later version must go on taking what the earlier one took.
      if (plan == &b ? has_all(of_a) : hearing.versions || has_all(of_b)) {
        hearing.shared.push_back(std::move(probe));
      } else if (hearing.versions) {
        hearing.of_b_alone.push_back(std::move(probe));
      } else {
        hearing.left_out.push_back(probe.name());
      }
    }
  }
}

Contrast ContrastOn(const Hearing& hearing, const v1::PlannedProbe& probe, v1::Aspect aspect) {
  const wire::Observed* of_a = hearing.a.Find(probe.name());
  const wire::Observed* of_b = hearing.b.Find(probe.name());
  const v1::Showing* a = ShowingOf(of_a, aspect);
  const v1::Showing* b = ShowingOf(of_b, aspect);
  if (a == nullptr || b == nullptr) return {.kind = kSilent};
  // An archive refuses other shapes by its nature, which says nothing of its computation.
  const bool may_refuse =
      !hearing.versions && (hearing.with_archive || (!hearing.related && !KeepsTheSizes(probe)));
  if (may_refuse && (a->has_refusal() || b->has_refusal())) return {.kind = kSilent};
  if (IsUncheckedByAKernel(hearing, *a, *b)) return {.kind = kSilent};
  if (!hearing.related && !HaveOneInput(*of_a, *of_b)) return {.kind = kSilent};
  const bool same_names = !hearing.IsByName()
                              ? aspect != v1::ASPECT_GRADIENT
                              : of_a->observation().layout() == of_b->observation().layout();
  return Contrasted(*a, *b,
                    {.tolerance = hearing.tolerance,
                     .precision = probe.precision(),
                     .same_names = same_names,
                     .versions = hearing.versions,
                     .with_kernels = hearing.HasKernels()});
}

std::vector<std::string> LostProbes(const Hearing& hearing) {
  std::vector<std::string> lost;
  for (const v1::PlannedProbe& probe : hearing.shared) {
    if (hearing.a.Find(probe.name()) == nullptr || hearing.b.Find(probe.name()) == nullptr)
      lost.push_back(probe.name());
  }
  return lost;
}

std::set<v1::Aspect> DoubtedAspects(const Hearing& hearing,
                                    std::span<const v1::PlannedProbe> probes) {
  std::set<v1::Aspect> aspects;
  for (const v1::PlannedProbe& probe : probes) {
    for (const v1::Aspect aspect : kObservedAspects) {
      if (aspect == v1::ASPECT_INITIALISATION && !hearing.versions) continue;
      const Contrast contrast = ContrastOn(hearing, probe, aspect);
      if (contrast.kind == kDiffer && contrast.is_doubtful &&
          !IsOvershadowed(hearing, probe, aspect))
        aspects.insert(aspect);
    }
  }
  return aspects;
}

std::vector<v1::PlannedProbe> DoubtfulProbes(const Hearing& hearing) {
  std::vector<v1::PlannedProbe> doubtful = hearing.shared;
  std::erase_if(doubtful, [&](const v1::PlannedProbe& probe) {
    return DoubtedAspects(hearing, {&probe, 1}).empty();
  });
  return doubtful;
}

v1::Discrepancy& AddDiscrepancy(v1::Aspect aspect, const std::string& message, v1::Diff& diff) {
  v1::Discrepancy& discrepancy = *diff.add_discrepancies();
  discrepancy.set_aspect(aspect);
  discrepancy.set_message(message);
  return discrepancy;
}

void AddObserved(const Hearing& hearing, v1::Diff& diff) { Collector(hearing, diff).Run(); }

}  // namespace census
