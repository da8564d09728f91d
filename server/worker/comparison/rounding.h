// A probe in a low precision shows only how far its results are from those in float64.

#pragma once

#include "server/worker/comparison/passes.h"

namespace census {

// Makes the calls on a loaded specimen of the probe's precision.
void EvaluateRounded(Specimen& specimen, Shown& shown);

// Makes the same calls in float64, and returns the aspect that the two show. Requires a subject
// that has been promoted since.
Pass MeasureError(Subject& subject, const Recipe& recipe, Shown rounded);

}  // namespace census
