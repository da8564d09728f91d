#pragma once

#include <vector>

#include "proto/support/overview.h"
#include "server/web/view.h"

namespace census {

// What templates/picture.html shows: the distances between the largest of one bucket's families,
// which come largest first. Null if there aren't two to measure.
Json Picture(const std::vector<const RankedFamily*>& families);

}  // namespace census
