#pragma once

#include "server/worker/formats/subject.h"
#include "server/worker/tensors/device.h"

namespace census {

// Reports what an archive's own weights give in float64, and their moments. Those show a change
// that the small inputs don't reach.
// Throws Refusal.
void TakeSavedWeights(Subject& archive, const Device& device, const v1::Arguments& arguments,
                      wire::Probing& report);

}  // namespace census
