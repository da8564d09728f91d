// From what two sides showed on their planned probes to the ways in which they differ.

#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/core/messages.h"
#include "server/core/showings.h"

namespace census {

// What is known of one side. For a record, the plan has only the base and the defaults.
struct Testimony {
  // Returns null if the probe was not taken, or was lost.
  const wire::Observed* Find(const std::string& probe) const;

  wire::Plan plan;
  std::vector<wire::Observed> observed;
  // Absent where its fit or its run failed.
  std::optional<std::vector<v1::Finding>> findings;
  // By kind, why each self-check could not run that didn't.
  std::map<v1::FindingKind, std::string> not_checked;
};

// What two sides are compared on, and how.
struct Hearing {
  Testimony a;
  Testimony b;
  // Those that both sides take, plainest first.
  std::vector<v1::PlannedProbe> shared;
  // Those that use what only B has.
  std::vector<v1::PlannedProbe> of_b_alone;
  // Unless the sides are versions: the names of those that use what one side lacks.
  std::vector<std::string> left_out;
  double tolerance = 0;
  // B is a later version of A.
  bool versions = false;
  // Both have the same arguments, so that what one takes, the other must.
  bool related = true;
  bool a_is_record = false;
  bool with_archive = false;
  wire::Matching matching = wire::MATCHING_UNSPECIFIED;
  // B loads A's state_dict, and agrees with A only under canonical weights.
  bool is_read_differently = false;

  bool HasKernels() const { return a.plan.kernels_size() + b.plan.kernels_size() > 0; }
  bool IsByName() const { return matching == wire::MATCHING_UNSPECIFIED; }
};

// Returns null if the probe was lost, or has not shown that aspect.
const v1::Showing* ShowingOf(const wire::Observed* observed, v1::Aspect aspect);

// Returns the one that it added.
v1::Discrepancy& AddDiscrepancy(v1::Aspect aspect, const std::string& message, v1::Diff& diff);

// Fills in the lists of probes from the plans.
void ChooseProbes(Hearing& hearing);

// How the sides compare on one probe. Silent if either has not shown that aspect.
Contrast ContrastOn(const Hearing& hearing, const v1::PlannedProbe& probe, v1::Aspect aspect);

// The names of the shared probes that a crash or a limit cost either side.
std::vector<std::string> LostProbes(const Hearing& hearing);

// The probes on which a closer look might find the sides the same after all.
std::vector<v1::PlannedProbe> DoubtfulProbes(const Hearing& hearing);

// The aspects that are in doubt on any of these probes.
std::set<v1::Aspect> DoubtedAspects(const Hearing& hearing,
                                    std::span<const v1::PlannedProbe> probes);

// Adds the discrepancies that the probes show, the notes, and the number of probes.
void AddObserved(const Hearing& hearing, v1::Diff& diff);

}  // namespace census
