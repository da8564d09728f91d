// Finds where two traces part, by values alone: names, positions and layouts play no part.
//
// An operation is matched if the other side computes its values anywhere. One that isn't may still
// be harmless, a detour on the way to a matched one. The culprit is the first of the rest.

#pragma once

#include <utility>

#include "server/core/messages.h"

namespace census {

// For A and for B. Both are empty if a trace is malformed or incomplete.
std::pair<v1::Divergence, v1::Divergence> Align(const wire::Trace& a, const wire::Trace& b,
                                                double tolerance);

}  // namespace census
