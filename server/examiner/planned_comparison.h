// The steps by which a worker compares two implementations on probes that are planned from their
// code. The functions fail as Examiner does.

#pragma once

#include "census/internal/v1/awaited.pb.h"
#include "server/core/discrepancies.h"
#include "server/core/verdict.h"
#include "server/examiner/examiner.h"

namespace census {

// An implementation that has been examined. For a record, only the record.
struct Side {
  wire::Job job;
  Examined examined;
  const v1::Record* record = nullptr;
  // How its probes were taken, and its portrait if it has a family.
  ProbeOptions probed;
  v1::Portrait portrait;
};

inline bool HasKernels(const Side& side) { return !side.examined.member.kernels().empty(); }

// A kernel pads its blocks, so none of its values is one that plain torch computes.
inline bool CanBeAligned(const Side& a, const Side& b) { return HasKernels(a) == HasKernels(b); }

// Plans and observes both sides, and returns the discrepancies and notes, with no verdict yet.
// `hearing` has only its options, and is left with all that was observed.
absl::StatusOr<v1::Diff> ComparePlanned(const Side& a, const Side& b, Hearing& hearing,
                                        Examiner& examiner, const std::stop_token& stop);

// Returns no record if none of its probes runs.
absl::StatusOr<wire::AwaitedAnswer::Recorded> MakeRecord(const Side& side, Examiner& examiner,
                                                         const std::stop_token& stop);

}  // namespace census
