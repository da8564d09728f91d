#pragma once

#include <optional>

#include "server/core/messages.h"

namespace census {

// How two arrays differ, or nothing if they round alike or agree within `tolerance` times their
// largest value. Fills in the gaps, the mismatch and the relation.
std::optional<v1::Difference> Compare(const wire::RawArray& a, const wire::RawArray& b,
                                      double tolerance);

}  // namespace census
