#pragma once

#include <filesystem>

#include <absl/status/status.h>

#include "server/ipc/descriptor.h"
#include "server/worker/sandbox/sandbox.h"

namespace census {

// Forks a sandboxed child whenever the server asks, until the control socket closes. There is one
// for a single request and one reused child at most, each with a folder of its own in `scratch`.
// This process never sees a job's contents, so no child can find another's in the memory that it
// inherits. Fails if it can't fork, or can't empty a folder.
absl::Status ServeChildren(Descriptor control, const Sandbox& sandbox,
                           const std::filesystem::path& scratch);

}  // namespace census
