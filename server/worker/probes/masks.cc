#include "server/worker/probes/masks.h"

#include <algorithm>

#include <ATen/ops/full.h>
#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/findings.h"

namespace census {
namespace {

constexpr double kBlockingScore = -1e9;

// The axis of `array` along which a mask of this length runs.
std::optional<int64_t> SequenceAxis(const at::Tensor& array, int64_t length) {
  for (const int64_t axis : {array.dim() - 2, int64_t{1}, int64_t{0}, array.dim() - 1}) {
    if (axis >= 0 && axis < array.dim() && array.size(axis) == length) return axis;
  }
  return std::nullopt;
}

}  // namespace

std::optional<MaskProbes> MaskProbes::Find(ProbeRunner& runner, const v1::Arguments& arguments,
                                           const Probe& probe, wire::Probing& report) {
  MaskProbes found;
  std::optional<v1::Failure> refused;
  found.probe_ = probe;
  found.unmasked_ = ProbeRunner::SetupFor(arguments);
  for (const v1::Arguments& candidate : Vary("mask", arguments, {probe.mask_index})) {
    const std::vector<std::string> names = ArrayNames(candidate);
    const auto slot = std::ranges::mismatch(names, ArrayNames(arguments)).in1;
    found.argument_ = *slot;
    found.slot_ = slot - names.begin();
    found.masked_ = ProbeRunner::SetupFor(candidate);
    // The other arrays stay as they are without the mask.
    const at::Tensor mask = found.masked_.inputs[found.slot_];
    found.masked_.inputs = found.unmasked_.inputs;
    found.masked_.inputs.insert(found.masked_.inputs.begin() + (slot - names.begin()), mask);
    try {
      // A mask that changes the output's shape was broadcast by accident.
      const Observation masked = runner.Run(found.With(1, 0, 1));
      if (masked.returned.arrays[0].sizes() ==
          runner.Run(found.unmasked_).returned.arrays[0].sizes())
        return found;
    } catch (const Refusal& refusal) {
      if (!refused) refused = refusal.answer.failure();
    }
  }
  if (refused && probe.mask_index == 0) *report.mutable_refused_mask() = *refused;
  return std::nullopt;
}

Setup MaskProbes::With(int64_t position, double there, double elsewhere, bool additive) const {
  Setup setup = masked_;
  at::Tensor& mask = setup.inputs[slot_];
  const at::Tensor values = at::full(mask.sizes(), elsewhere, at::kDouble);
  values.select(-1, std::min(position, mask.size(-1) - 1)).fill_(there);
  mask = additive ? values : values.to(mask.scalar_type());
  return setup;
}

std::optional<Setup> MaskProbes::SetupFor(Probe::Mask pattern) const {
  const at::Tensor& mask = masked_.inputs[slot_];
  const bool has_queries = mask.size(-2) == mask.size(-1);
  if (pattern == Probe::Mask::kOneHidden) return With(1, 0, 1);
  if (pattern == Probe::Mask::kAllTrue) return With(0, 1, 1);
  if (pattern == Probe::Mask::kAllFalse) return With(0, 0, 0);
  if (pattern == Probe::Mask::kByItem && (mask.dim() > 2 || !has_queries)) return Staggered(0);
  if (pattern == Probe::Mask::kByQuery && has_queries) return Staggered(-2);
  return std::nullopt;
}

// Each index along `axis` hides another position, and none hides the first.
Setup MaskProbes::Staggered(int64_t axis) const {
  Setup setup = With(0, 1, 1);
  const at::Tensor& mask = setup.inputs[slot_];
  const int64_t length = mask.size(-1);
  for (int64_t i = 0; i < mask.size(axis) && length > 1; ++i) {
    mask.select(axis, i).select(-1, 1 + (i % (length - 1))).fill_(0);
  }
  return setup;
}

// Looks at the last position only: under a causal mask, no other may see the whole sequence.
bool MaskProbes::HidesFirstPosition(ProbeRunner& runner, const Setup& setup) const {
  const int64_t length = masked_.inputs[slot_].size(-1);
  Setup changed = setup;
  for (size_t i = 0; i < changed.inputs.size(); ++i) {
    at::Tensor& input = changed.inputs[i];
    const std::optional<int64_t> axis = SequenceAxis(input, length);
    if (!axis || !input.is_floating_point() ||
        (i == slot_ && setup.inputs.size() == masked_.inputs.size()))
      continue;
    input = input.clone();
    input.select(*axis, 0).mul_(-1.5);
  }
  try {
    at::Tensor before = runner.Run(setup).returned.arrays.front();
    at::Tensor after = runner.Run(changed).returned.arrays.front();
    if (const auto axis = SequenceAxis(before, length); axis && before.dim() > 2) {
      before = before.select(*axis, -1);
      after = after.select(*axis, -1);
    }
    return Gap(before, after) == 0 && before.isfinite().all().item<bool>();
  } catch (const Refusal&) {
    return false;
  }
}

void MaskProbes::Check(ProbeRunner& runner, wire::Probing& report) const {
  const Observation unmasked = runner.Run(unmasked_);
  const auto has_effect = [&](const Setup& setup) {
    try {
      return Gap(unmasked, runner.Run(setup)) > 0;
    } catch (const Refusal&) {
      return true;
    }
  };
  if (!has_effect(With(1, 0, 1)) && !has_effect(With(0, 0, 1)) && !has_effect(With(0, 1, 0))) {
    AddFinding(report, v1::FINDING_KIND_IGNORES_ARGUMENT, probe_,
               absl::StrCat("passing `", argument_, "` changed nothing, under either polarity"),
               argument_);
    return;
  }
  v1::Mask& mask = *report.add_masks();
  mask.set_argument(argument_);
  if (HidesFirstPosition(runner, unmasked_)) return;
  if (HidesFirstPosition(runner, With(0, 0, 1))) {
    mask.set_polarity(v1::MASK_POLARITY_TRUE_ALLOWS);
  } else if (HidesFirstPosition(runner, With(0, 1, 0))) {
    mask.set_polarity(v1::MASK_POLARITY_TRUE_BLOCKS);
  } else if (HidesFirstPosition(runner, With(0, kBlockingScore, 0, /*additive=*/true))) {
    mask.set_polarity(v1::MASK_POLARITY_ADDITIVE);
  }
}

}  // namespace census
