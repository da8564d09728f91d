// An archive doesn't record the arguments that its module was built with, so source that is
// compared with one may have been given other sizes, and differ for that reason alone.

#pragma once

#include <optional>

#include "server/examiner/planned_comparison.h"

namespace census {

// Changes the undeclared integers of the constructor of `source` one at a time, as long as that
// brings its weights' shapes, or else its intermediate values, nearer to the archive's. Returns
// nothing if no change does. Fails as Examiner does.
absl::StatusOr<std::optional<v1::Arguments>> SizesOfArchive(const Side& archive, const Side& source,
                                                            Examiner& examiner,
                                                            const std::stop_token& stop);

}  // namespace census
