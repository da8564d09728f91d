#pragma once

#include "client/check/judgement.h"
#include "client/check/options.h"
#include "client/options.h"

namespace census::client {

// Compares each implementation that differs between the working tree and its merge base with
// `check.against`. Starts no server if no file differs. Throws Error.
Checked CheckAgainstCommit(const Options& options, const CheckOptions& check);

}  // namespace census::client
