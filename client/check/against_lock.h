#pragma once

#include "client/check/judgement.h"
#include "client/check/options.h"
#include "client/options.h"

namespace census::client {

// Holds what census.toml names against census.lock. With `update`, writes the lock anew, unless an
// implementation doesn't run or breaks its `same_as`. Throws Error.
Checked CheckAgainstLock(const Options& options, const CheckOptions& check);

}  // namespace census::client
