#pragma once

#include <absl/status/status.h>

#include "server/ipc/channel.h"
#include "server/worker/sandbox.h"

namespace census {

// Forks a sandboxed child for each job that the server starts, one at a time, until the control
// socket closes. This process never sees a job's contents, so no child can find another's in the
// memory that it inherits.
absl::Status ServeJobs(Channel& control, const Sandbox& sandbox);

}  // namespace census
