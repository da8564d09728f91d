#pragma once

#include "server/core/messages.h"
#include "server/worker/process/server_link.h"

namespace census {

// Does one scan, fit or run. Throws if the worker's own code fails, or a probe hits a limit.
void DoStep(const wire::StepRequest& request, ServerLink& server);

}  // namespace census
