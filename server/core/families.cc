#include "server/core/families.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/sha256.h"
#include "server/core/battery.h"
#include "server/core/catalogue.h"
#include "server/core/digest.h"
#include "server/core/distance.h"
#include "server/core/findings.h"
#include "server/core/likeness.h"
#include "server/core/probes.h"

namespace census {
namespace {

v1::Probe SummaryOfProbe(const wire::ProbeResult& result) {
  v1::Probe probe;
  probe.set_name(result.name());
  if (!result.has_output()) return probe;
  const int count = result.output().arrays_size();
  probe.set_digest(RelativeDigestOf(result.output(), 1));
  probe.set_full_digest(count == 1 ? probe.digest() : RelativeDigestOf(result.output(), count));
  return probe;
}

std::string ReasonForNoFamily(const wire::Probing& probing) {
  const auto unit =
      std::ranges::find(probing.probes(), probes::kUnit.name, &wire::ProbeResult::name);
  if (unit != probing.probes().end() && !unit->has_output()) {
    return absl::StrCat("it doesn't run in float64 with canonical weights: ",
                        unit->refusal().message());
  }
  if (probing.series_digest().empty()) {
    if (IsFoundOnUnit(probing, v1::FINDING_KIND_STATEFUL)) return "it is stateful";
    if (IsFoundOnUnit(probing, v1::FINDING_KIND_STOCHASTIC)) return "it is stochastic";
  }
  if (!probing.no_family_reasons().empty()) return probing.no_family_reasons(0);
  for (const Probe& core : probes::Core()) {
    if (!core.MayBeRefused() &&
        std::ranges::count(probing.probes(), core.name, &wire::ProbeResult::name) != 1) {
      return absl::StrCat("the ", core.name, " probe has no result");
    }
  }
  const auto is_finite = [](double value) { return std::isfinite(value); };
  return std::ranges::any_of(unit->output().arrays(0).values(), is_finite)
             ? ""
             : "with canonical weights, its output has no finite value";
}

v1::Portrait Portray(const wire::Probing& probing, v1::Member& member) {
  v1::Portrait portrait = probing.portrait();
  portrait.set_bucket(member.bucket());
  portrait.clear_digests();
  for (const Probe& core : probes::Core()) {
    const auto taken = std::ranges::find(member.probes(), core.name, &v1::Probe::name);
    portrait.add_digests(taken == member.probes().end() ? "" : taken->digest());
    if (taken == member.probes().end())
      member.add_probe_notes(
          absl::StrCat("The probe ", core.name, " hit a limit, and counts as refused."));
  }
  // Whatever compares portraits then tells these apart too.
  if (!probing.series_digest().empty() || !probing.out_of_range_digest().empty()) {
    portrait.set_digests(0, Shorten(HashOf({portrait.digests(0), probing.series_digest(),
                                            probing.out_of_range_digest()})));
  }
  if (IsFoundOnUnit(probing, v1::FINDING_KIND_STOCHASTIC)) {
    portrait.mutable_traits()->set_stochastic(true);
    // Under one seed, each position has draws of its own.
    portrait.mutable_traits()->clear_depends_on_position();
  }
  if (IsFoundOnUnit(probing, v1::FINDING_KIND_STATEFUL))
    portrait.mutable_traits()->set_stateful(true);
  return portrait;
}

bool RefusesSomeSizes(const v1::Portrait& portrait) {
  for (int index = 0;
       const Probe& probe : probes::Core() | std::views::take(portrait.digests_size())) {
    if (probe.MayBeRefused() && portrait.digests(index).empty()) return true;
    ++index;
  }
  return false;
}

// An extra probe counts among the members that accepted it.
std::vector<std::string> Disagreements(const std::vector<const v1::Member*>& members) {
  std::map<std::string, std::set<std::string>> digests;
  for (const v1::Member* member : members) {
    for (const v1::Probe& probe : member->probes()) {
      if (probe.name() == probes::kUnit.name) {
        digests[std::string(probes::kFurtherOutputs.name)].insert(probe.full_digest());
      } else if (!probe.digest().empty()) {
        digests[probe.name()].insert(probe.digest());
      }
    }
    for (const Probe& probe : probes::kTaken) {
      if (probe.raises_dropout && !member->probes().empty() &&
          std::ranges::count(member->probes(), probe.name, &v1::Probe::name) == 0)
        digests[std::string(probe.name)].insert(member->probes(0).digest());
    }
  }
  std::vector<std::string> names;
  for (const auto& [name, distinct] : digests) {
    if (distinct.size() > 1) names.push_back(name);
  }
  return names;
}

}  // namespace

void RecordProbing(const wire::Probing& probing, wire::Result& result) {
  v1::Member& member = *result.mutable_member();
  for (const wire::ProbeResult& probe : probing.probes())
    *member.add_probes() = SummaryOfProbe(probe);
  // The store keeps it in a row of its own, whose id tells one run from another.
  result.mutable_probe_values();
  for (const std::string& note : probing.notes()) {
    if (std::ranges::count(member.probe_notes(), note) == 0) member.add_probe_notes(note);
  }
  RecordFindings(probing, member);
  *member.mutable_masks() = probing.masks();
  member.set_no_family_reason(ReasonForNoFamily(probing));
  if (!member.no_family_reason().empty()) return;
  const v1::Portrait& portrait = *result.mutable_portrait() = Portray(probing, member);
  const Reference* reference = ReferenceFor(portrait);
  member.set_family(FamilyOf(reference != nullptr ? reference->portrait : portrait));
  if (reference != nullptr) member.set_reference(reference->name);
  *member.mutable_traits() = portrait.traits();
}

std::string FamilyOf(const v1::Portrait& portrait) {
  return Shorten(
      HashOf({battery::Id(), portrait.bucket(), absl::StrJoin(portrait.digests(), ",")}));
}

void JoinFamilies(std::span<wire::Result> members) {
  // By the first digest, and then by family.
  std::map<std::string, std::map<std::string, const v1::Portrait*>> complete;
  for (const wire::Result& result : members) {
    if (result.has_portrait() && !RefusesSomeSizes(result.portrait()))
      complete[result.portrait().digests(0)][result.member().family()] = &result.portrait();
  }
  for (wire::Result& result : members) {
    if (!RefusesSomeSizes(result.portrait())) continue;
    std::vector<std::string> families;
    for (const auto& [family, portrait] : complete[result.portrait().digests(0)]) {
      if (AgreesWhereItRuns(result.portrait(), *portrait)) families.push_back(family);
    }
    if (families.size() == 1) result.mutable_member()->set_family(families.front());
  }
}

std::vector<v1::Family> AssembleFamilies(const v1::Bucket& bucket, const Portraits& portraits) {
  std::map<std::string, std::vector<const v1::Member*>> by_id;
  for (const v1::Cluster& cluster : bucket.clusters()) {
    for (const v1::Member& member : cluster.members()) {
      if (!member.family().empty()) by_id[member.family()].push_back(&member);
    }
  }
  std::vector<v1::Family> families;
  for (const auto& [id, members] : by_id) {
    v1::Family& family = families.emplace_back();
    family.set_id(id);
    std::set<std::string> clusters;
    for (const v1::Member* member : members) {
      family.add_member_ids(member->id());
      clusters.insert(member->cluster_id());
      if (family.reference().empty()) family.set_reference(member->reference());
    }
    family.set_implementation_count(family.member_ids_size());
    family.set_output_count(static_cast<int>(clusters.size()));
    for (const std::string& probe : Disagreements(members)) family.add_disagreements(probe);
    // The first that could be traced, and if possible, that takes all sizes.
    const auto* described = *std::ranges::max_element(members, {}, [&](const v1::Member* member) {
      const auto portrait = portraits.find(member->id());
      return std::pair(!member->description().empty(),
                       portrait != portraits.end() && !RefusesSomeSizes(portrait->second));
    });
    family.set_description(described->description());
    if (!portraits.contains(described->id())) continue;
    family.set_described_member_id(described->id());
    *family.mutable_portrait() = portraits.at(described->id());
    *family.mutable_traits() = family.portrait().traits();
  }
  std::ranges::stable_sort(families, std::greater(), &v1::Family::implementation_count);
  for (v1::Family& family : families) {
    if (!family.has_portrait()) continue;
    if (std::optional<v1::Likeness> nearest = NearestReference(family.portrait())) {
      *family.mutable_nearest() = *std::move(nearest);
    } else if (&family != &families.front() && families.front().has_portrait()) {
      *family.mutable_nearest() = LikenessTo(families.front(), family.portrait());
    }
  }
  return families;
}

}  // namespace census
