#pragma once

#include <filesystem>

#include "server/core/messages.h"
#include "server/ipc/channel.h"
#include "server/worker/sandbox/sandbox.h"

namespace census {

// The life of a child: it enters the sandbox, and does the one request that comes over `channel`.
// A reused child goes on with more, for as long as it can restore its state.
void BeChild(Channel channel, const wire::StartChild& start, const Sandbox& sandbox,
             const std::filesystem::path& scratch);

}  // namespace census
