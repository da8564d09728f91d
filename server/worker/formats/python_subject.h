// The work that only Python can do: scanning, and loading source or a torch.export archive.

#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "server/worker/formats/subject.h"
#include "server/worker/process/server_link.h"

namespace census {

// Sends each implementation as it is found, and returns the names that no file defines.
wire::ScanSummary Scan(const wire::ScanRequest& request, ServerLink& server);

// Other arguments for a probe, likeliest first; none if the variation doesn't apply. The rules in
// arguments are Python, so variations.py has these for every format.
std::vector<v1::Arguments> Vary(std::string_view variation, const v1::Arguments& arguments,
                                const std::vector<int>& numbers = {});

// Throws Refusal. `server` must outlive the subject.
std::unique_ptr<Subject> LoadWithPython(const wire::Implementation& implementation,
                                        ServerLink& server);

}  // namespace census
