// A probe in a low precision shows only how far its results are from those in float64.

#pragma once

#include "server/worker/comparison/passes.h"

namespace census {

// Such a probe never trains, but may ask for gradients.
inline Mode ModeOfRounded(const v1::PlannedProbe& probe) {
  return {.gradients = !probe.evaluation_only()};
}

// Makes the calls on a loaded specimen of the probe's precision and mode.
void EvaluateRounded(Specimen& specimen, const v1::PlannedProbe& probe, Shown& shown);

// Makes the same calls in float64, and returns the aspect that the two show. Requires a subject
// that has been promoted since.
Pass MeasureError(Subject& subject, const Recipe& recipe, Shown rounded);

}  // namespace census
