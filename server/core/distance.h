// How far apart families are, for the picture on a census's page.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "server/core/messages.h"

namespace census {

// Nothing where two outputs have different shapes.
using Distances = std::vector<std::vector<std::optional<double>>>;

// Between the first outputs of the unit probes: the norm of the gap, over the larger of the two
// norms. 0 is equal there, and about 1.4 is unrelated.
Distances DistancesBetween(std::span<const wire::ProbeValues> members);

// An order in which each is followed by the nearest of those that are left, from the first on.
std::vector<size_t> NearestFirst(const Distances& distances);

}  // namespace census
