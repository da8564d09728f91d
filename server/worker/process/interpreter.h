// The embedded Python. The worker has one thread, which holds the GIL throughout.

#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "server/core/messages.h"

namespace census {

struct Runtime {
  // With the profile and the runtime's hash.
  wire::Hello hello;
  // Where Python and its packages are.
  std::vector<std::filesystem::path> readable;
};

// Where jobs find further packages. Any may be empty.
struct Packages {
  std::vector<std::string> python_path;
  // A virtual or conda environment.
  std::string environment;
  // The checkout that is being checked. Editable installs that lead into it are left out, or an
  // earlier version of its code could import the present one.
  std::string project;
};

// Starts Python, imports torch and the loader, and warms them up. `scratch` becomes the home and
// temporary folder of jobs. Returns INTERNAL, with Python's error, if an import fails.
absl::StatusOr<Runtime> StartInterpreter(const Packages& packages,
                                         const std::filesystem::path& scratch);

// Imports installed modules for all later jobs. One that fails is left to the job to report.
// Returns whether any was new.
bool Preload(const std::vector<std::string>& modules);

// In a child: the modules that it has imported itself, last first, since the last call.
std::vector<std::string> TakeImported();

// Runs `work` on trusted code, and then restores the settings that it changed.
void KeepingState(const std::function<void()>& work);

// fork(2), keeping Python sound in both processes.
pid_t ForkInterpreter();

// In a child. Returns the GPU's name, or FAILED_PRECONDITION with the reason why it can't be used.
absl::StatusOr<std::string> StartGpu(const wire::Gpu& gpu);
// Returns the most that was held since the last call, or 0 after a CUDA error.
int64_t TakePeakGpuMemory();

// For reused children. The first is called before the fork, the second once after it, and the third
// after each request. That one says whether the child is as good as new.
void WatchLibraries();
void RememberState(const std::filesystem::path& scratch);
void RestoreState(wire::Finished& finished);

}  // namespace census
