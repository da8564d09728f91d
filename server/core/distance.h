// How far apart computations are, as told from their portraits.

#pragma once

#include <span>
#include <vector>

#include "server/core/messages.h"

namespace census {

// 0 is one family, and 1 is unrelated. Under 0.1, only their biases differ, or what they do with
// rare inputs. Under 0.3 is a small change, and under 0.6 they are related.
double DistanceBetween(const v1::Portrait& a, const v1::Portrait& b);

using Distances = std::vector<std::vector<double>>;

Distances DistancesBetween(std::span<const v1::Family* const> families);

// An order in which each is followed by the nearest of those that are left, from the first on.
std::vector<size_t> NearestFirst(const Distances& distances);

// Whether `own` has the digests of `known`, but for probes that code may refuse, and that it did.
bool AgreesWhereItRuns(const v1::Portrait& own, const v1::Portrait& known);

// The gap between their plain outputs, over the larger. 1 if that is more, or can't be told.
double PlainGap(const v1::Portrait& a, const v1::Portrait& b);

// The steps that two have in common, in order, as pairs of indices.
std::vector<std::pair<int, int>> SharedSteps(const v1::Portrait& a, const v1::Portrait& b);

}  // namespace census
