// Most of an implementation is text that only its own job reads, and a library has thousands. They
// are packed from when a scan finds them until their turn comes, to a quarter of their size.

#pragma once

#include <absl/status/status.h>

#include "server/core/messages.h"

namespace census {

// Replaces whatever `packed` holds, so it is for one that a scan has just found.
void Pack(wire::Implementation& implementation);

// Leaves one that isn't packed as it is. Returns DATA_LOSS if its bytes are damaged.
absl::Status Unpack(wire::Implementation& implementation);

}  // namespace census
