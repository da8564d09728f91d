// How the weights of two implementations of one function relate.

#pragma once

#include <vector>

#include "server/core/messages.h"

namespace census {

// Whether they use weights of the same names and shapes.
bool HaveOneLayout(const wire::Probing& a, const wire::Probing& b);

// The smallest groups of tensors that hold the same roles on both sides, in A's order. None unless
// both got their weights by function.
std::vector<v1::Correspondence> Correspondences(const wire::Probing& a, const wire::Probing& b);

}  // namespace census
