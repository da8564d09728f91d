#pragma once

#include <string>

#include <absl/status/status.h>

#include "server/core/messages.h"

namespace census {

// Returns INVALID_ARGUMENT unless an output is well formed: every array fills its shape, and the
// structure has one place for each.
absl::Status ValidateOutput(const wire::RawOutput& output);

// Twelve hex digits over the structure, shapes and rounded values of a valid output.
std::string DigestOf(const wire::RawOutput& output);

// For probes: of so many of its arrays, each rounded relative to its magnitude. The structure is
// left out, since it makes no other computation to wrap an array in a tuple.
std::string RelativeDigestOf(const wire::RawOutput& output, int array_count);

}  // namespace census
