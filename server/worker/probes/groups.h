#pragma once

#include <string_view>

#include <absl/functional/function_ref.h>

#include "server/worker/process/server_link.h"
#include "server/worker/tensors/device.h"

namespace census {

// Reports each group of probes as it begins and ends, so that one that kills the process costs only
// itself.
class Groups {
 public:
  Groups(const wire::RunRequest& request, const Device& device, ServerLink& server)
      : request_(request), device_(device), server_(server) {}

  // Runs `body`, unless the request skips it, and sends what that put in the report. A refusal ends
  // only the group. Throws if the process is of no more use.
  void Take(std::string_view name, wire::ProbeGroup::Need need, absl::FunctionRef<void()> body);
  wire::Probing& report() { return report_; }
  // Has the findings that have been sent, and nothing else.
  const wire::Probing& found() const { return found_; }

 private:
  const wire::RunRequest& request_;
  const Device& device_;
  ServerLink& server_;
  wire::Probing report_;
  wire::Probing found_;
};

}  // namespace census
