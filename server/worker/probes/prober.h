#pragma once

#include "server/worker/formats/subject.h"
#include "server/worker/process/server_link.h"
#include "server/worker/tensors/device.h"

namespace census {

// Takes the groups of probes that the request is for, and reports each as it begins and ends, so
// that one that kills the process costs only itself. Requires complete arguments.
void RunProbes(Subject& subject, const Device& device, const v1::Arguments& arguments,
               const wire::RunRequest& request, ServerLink& server);

}  // namespace census
