#pragma once

#include <cstddef>
#include <string>

#include <absl/functional/function_ref.h>

namespace census::client {

// Calls `work` with each number below `count`, in order, but as many at once as `workers` can
// serve. What a call returns goes to stderr as it ends, unless that is empty. It shows its
// progress. If a call throws, no more begin, and this throws the same.
void RunBatch(size_t count, int workers, absl::FunctionRef<std::string(size_t)> work);

}  // namespace census::client
