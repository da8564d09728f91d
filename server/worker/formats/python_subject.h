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

// As Subject::Plan, where there is no code to read. Requires complete arguments.
wire::Plan PlanArchive(const wire::PlanRequest& request, const v1::Arguments& arguments);

// Returns the probe's calls, at least one. Throws Refusal if it doesn't suit the base.
std::vector<v1::Invocation> Realise(const v1::PlannedProbe& probe, const v1::Arguments& base,
                                    const wire::ObserveRequest& request);

// The second returns the submitted lines that have run since the first.
void WatchLines();
std::vector<wire::Observed::Lines> TakeLines();

// The second returns `stray_write` for the launches since the first, and `lacks_backward` if one
// has cut autograd's graph. From the first on, a kernel in its own precision must compile.
void WatchKernels();
v1::Showing TakeKernelEvents();
// In this job so far.
int KernelLaunchCount();

// Runs autograd, which may call back into submitted code. Throws Refusal.
void Backward(const at::Tensor& loss);

// While it lives, autograd keeps copies for the backward pass, so the code may overwrite its own.
class KeepingSavedTensors {
 public:
  KeepingSavedTensors();
  KeepingSavedTensors(const KeepingSavedTensors&) = delete;
  KeepingSavedTensors& operator=(const KeepingSavedTensors&) = delete;
  ~KeepingSavedTensors();
};

// Throws Refusal. `server` must outlive the subject.
std::unique_ptr<Subject> LoadWithPython(const wire::Implementation& implementation,
                                        ServerLink& server);

}  // namespace census
