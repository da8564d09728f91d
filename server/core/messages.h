#pragma once

#include "census/internal/v1/records.pb.h"  // IWYU pragma: export
#include "census/internal/v1/worker.pb.h"   // IWYU pragma: export
#include "census/v1/census.pb.h"            // IWYU pragma: export
#include "census/v1/diff.pb.h"              // IWYU pragma: export
#include "census/v1/submission.pb.h"        // IWYU pragma: export

namespace census {

// Public messages are in `v1`, private ones in `wire`.
namespace wire = internal::v1;

}  // namespace census
