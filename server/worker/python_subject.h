// The work that only Python can do: scanning, and loading source or a torch.export archive.

#pragma once

#include <memory>

#include "server/worker/server_link.h"
#include "server/worker/subject.h"

namespace census {

// Sends each implementation as it is found.
wire::ScanSummary Scan(const wire::ScanRequest& request, ServerLink& server);

// Throws Refusal. `server` must outlive the subject.
std::unique_ptr<Subject> LoadWithPython(const wire::Implementation& implementation,
                                        ServerLink& server);

}  // namespace census
