#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/worker/probes/probe_runner.h"

namespace census {

// An optional mask, in a shape that the code accepts. A probe's name says along which axes its mask
// varies, so two implementations that want different shapes still get the same mask.
class MaskProbes {
 public:
  // For the call's `index`-th mask that is None. Nothing if there is none, or no shape is accepted.
  static std::optional<MaskProbes> Find(ProbeRunner& runner, const v1::Arguments& arguments,
                                        int index);

  // By name: "mask", "mask_all_true" and so on. A later mask's start with "mask2".
  std::vector<std::pair<std::string, Setup>> Setups() const;

  // Reports its polarity, or that it is ignored. Throws Refusal.
  void Check(ProbeRunner& runner, wire::Probing& report) const;

 private:
  Setup With(int64_t position, double there, double elsewhere, bool additive = false) const;
  Setup Staggered(int64_t axis) const;
  bool HidesFirstPosition(ProbeRunner& runner, const Setup& setup) const;

  std::string probe_;
  std::string argument_;
  Setup unmasked_;
  Setup masked_;
  // The mask's index among the inputs of `masked_`.
  size_t slot_ = 0;
};

}  // namespace census
