#include "server/core/families.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>

#include "proto/support/sha256.h"
#include "server/core/battery.h"
#include "server/core/digest.h"
#include "server/core/findings.h"
#include "server/core/limits.h"
#include "server/core/probes.h"

namespace census {
namespace {

// The structure is left out: it makes no other computation to wrap an array in a tuple.
v1::Probe Summarize(const wire::ProbeResult& result) {
  v1::Probe probe;
  probe.set_name(result.name());
  if (!result.has_output()) return probe;
  wire::RawOutput arrays;
  *arrays.add_arrays() = result.output().arrays(0);
  probe.set_digest(DigestOf(arrays));
  *arrays.mutable_arrays() = result.output().arrays();
  probe.set_full_digest(DigestOf(arrays));
  return probe;
}

wire::ProbeResult Shortened(wire::ProbeResult result) {
  if (!result.has_output()) return result;
  int room = limits::kRecordedValues;
  for (wire::RawArray& array : *result.mutable_output()->mutable_arrays()) {
    array.mutable_values()->Truncate(std::min(room, array.values_size()));
    room -= array.values_size();
  }
  return result;
}

std::string ReasonForNoFamily(const wire::Probing& probing) {
  const auto unit =
      std::ranges::find(probing.probes(), probes::kUnit.name, &wire::ProbeResult::name);
  if (unit != probing.probes().end() && !unit->has_output()) {
    return absl::StrCat("it doesn't run in float64 with canonical weights: ",
                        unit->refusal().message());
  }
  if (!probing.no_family_reasons().empty()) return probing.no_family_reasons(0);
  for (const Probe& core : probes::Core()) {
    if (std::ranges::count(probing.probes(), core.name, &wire::ProbeResult::name) != 1) {
      return absl::StrCat("the ", core.name, " probe has no result");
    }
  }
  const auto is_informative = [](double value) { return std::isfinite(value); };
  if (std::ranges::none_of(unit->output().arrays(0).values(), is_informative)) {
    return "with canonical weights, its output has no finite value";
  }
  // All outputs that round to zero would be one family.
  const auto shows = [](const wire::ProbeResult& probe) {
    return probes::Named(probe.name()).use == Probe::Use::kFamily && probe.has_output() &&
           std::ranges::any_of(probe.output().arrays(0).values(), [](double value) {
             return std::abs(value) * battery::kRounding > 100;
           });
  };
  return std::ranges::any_of(probing.probes(), shows)
             ? ""
             : "its output is too small to tell apart at six decimals";
}

std::string FamilyId(const v1::Member& member) {
  std::string digests;
  for (const Probe& core : probes::Core()) {
    absl::StrAppend(&digests,
                    std::ranges::find(member.probes(), core.name, &v1::Probe::name)->digest(), ",");
  }
  return Shorten(HashOf({battery::Id(), member.bucket(), digests}));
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
  for (const wire::ProbeResult& probe : probing.probes()) {
    *member.add_probes() = Summarize(probe);
    *result.mutable_probe_values()->add_probes() = Shortened(probe);
  }
  RecordFindings(probing, member);
  *member.mutable_masks() = probing.masks();
  member.set_no_family_reason(ReasonForNoFamily(probing));
  if (member.no_family_reason().empty()) member.set_family(FamilyId(member));
}

std::vector<v1::Family> AssembleFamilies(const v1::Bucket& bucket) {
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
  }
  return families;
}

}  // namespace census
