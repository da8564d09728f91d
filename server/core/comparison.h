#pragma once

#include <optional>

#include "server/core/messages.h"

namespace census {

// How two arrays differ, or nothing if they round alike or agree within `tolerance` times their
// largest value. Fills in the gaps, the mismatch and the relation.
std::optional<v1::Difference> Compare(const wire::RawArray& a, const wire::RawArray& b,
                                      double tolerance);

// The same for two that are known to differ. A relation must hold to within `margin`.
v1::Difference Explained(const wire::RawArray& a, const wire::RawArray& b, double margin);

}  // namespace census
