#pragma once

#include "census/v1/service.pb.h"
#include "server/core/messages.h"

namespace census {

// A submission that supersedes `source` with the files of its job. `changes` override what the job
// declared.
v1::SubmitRequest RerunOf(const wire::Job& job, const v1::Source& source,
                          const v1::Arguments& changes);

}  // namespace census
