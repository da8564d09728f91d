#pragma once

#include <absl/status/status.h>

#include "server/ipc/channel.h"

namespace census {

// Does the one request that comes over `channel`. Unless `confined` is OK it only reports that.
void RunJob(Channel channel, const absl::Status& confined);

}  // namespace census
