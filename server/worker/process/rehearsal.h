#pragma once

#include <absl/status/status.h>

namespace census {

// Scans, fits and runs some code of our own in this process. What torch, the loader and the dynamic
// linker set up on first use is then inherited by every child, instead of being paid for by each.
// Returns INTERNAL if that code doesn't run.
absl::Status Rehearse();

}  // namespace census
