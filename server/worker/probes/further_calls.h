// Calls that go into a family's id beside the core probes, for code that those would say too little
// of. Each function returns a digest of what came back, and may throw Refusal.

#pragma once

#include <optional>
#include <string>

#include "server/worker/probes/probe_runner.h"

namespace census {

// For code that is stochastic or stateful: many calls on one instance, each with a seed of its own.
// Returns nothing if that would cost too much, if the code takes no other inputs, or if a second
// instance gives other values.
std::optional<std::string> SeriesDigest(ProbeRunner& runner, const Setup& unit, bool is_stochastic);

// For inputs that the fit keeps within a range: one call outside it for each. Returns nothing if
// there is no range, or if the code has no finite value there.
std::optional<std::string> OutOfRangeDigest(ProbeRunner& runner, const Setup& unit);

}  // namespace census
