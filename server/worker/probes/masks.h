#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/worker/probes/probe_runner.h"

namespace census {

// An optional mask, in a shape that the code accepts. A probe says along which axes its mask
// varies, so two implementations that want different shapes still get the same mask.
class MaskProbes {
 public:
  // For the mask that `probe` gives. Nothing if there is none, or no shape is accepted.
  // For the first mask, the report then has the first refusal.
  static std::optional<MaskProbes> Find(ProbeRunner& runner, const v1::Arguments& arguments,
                                        const Probe& probe, wire::Probing& report);

  // Nothing if the mask lacks the axis that the pattern varies along.
  std::optional<Setup> SetupFor(Probe::Mask pattern) const;

  // Reports its polarity, or that it is ignored. Throws Refusal.
  void Check(ProbeRunner& runner, wire::Probing& report) const;

 private:
  Setup With(int64_t position, double there, double elsewhere, bool additive = false) const;
  Setup Staggered(int64_t axis) const;
  bool HidesFirstPosition(ProbeRunner& runner, const Setup& setup) const;

  Probe probe_;
  std::string argument_;
  Setup unmasked_;
  Setup masked_;
  // The mask's index among the inputs of `masked_`.
  size_t slot_ = 0;
};

}  // namespace census
