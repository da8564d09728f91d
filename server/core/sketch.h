// What a lock file holds of a probe. docs/how-to/ci.md gives the formulas.

#pragma once

#include <vector>

#include "server/core/messages.h"

namespace census {

// Of all probes, and of what an archive's saved weights give. Where those leave the output
// unchecked, also of `output`, the cluster's. Requires valid outputs.
std::vector<v1::Sketch> Sketches(const wire::Probing& probing, const wire::RawOutput& output,
                                 bool is_archive);

}  // namespace census
