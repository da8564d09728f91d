#pragma once

#include "server/worker/formats/subject.h"
#include "server/worker/probes/groups.h"

namespace census {

// Takes the request's planned probes on the CPU, each in a group of its own. Requires complete
// base arguments, and a subject that has not been promoted.
void ObservePlanned(Subject& subject, const v1::Arguments& base, const wire::RunRequest& request,
                    Groups& groups);

}  // namespace census
