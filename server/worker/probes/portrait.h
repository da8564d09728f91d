#pragma once

#include "server/worker/probes/probe_runner.h"

namespace census {

// Measures a computation's traits and steps. The result lacks its digests and its bucket. Throws
// Refusal.
v1::Portrait PortraitOf(ProbeRunner& runner, const v1::Arguments& arguments);

}  // namespace census
