#pragma once

#include "server/worker/probes/groups.h"

namespace census {

// Takes the probes that the request is for. Requires complete arguments.
void RunProbes(Subject& subject, const Device& device, const v1::Arguments& arguments,
               const wire::RunRequest& request, Groups& groups);

}  // namespace census
