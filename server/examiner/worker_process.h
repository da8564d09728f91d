#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "server/core/messages.h"
#include "server/ipc/channel.h"

namespace census {

// A running census-worker and its control socket. Not thread-safe.
class WorkerProcess {
 public:
  struct Options {
    std::filesystem::path program;
    // Folders with further Python packages.
    std::vector<std::string> python_path;
    // For a private server: the user's Python environment, and the checkout that is being checked.
    std::string environment;
    std::string project;
    // A value for ATEN_CPU_CAPABILITY. Empty leaves the choice to torch.
    std::string cpu_kernels;
    // Files that the sandbox must prove to hide.
    std::vector<std::filesystem::path> secrets;
    bool allow_unsandboxed = false;
  };

  // Returns once the worker has warmed up. Fails if its sandbox has a gap.
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const Options& options);

  WorkerProcess(pid_t pid, Descriptor control, std::filesystem::path scratch);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  // Kills it, and with it its job.
  ~WorkerProcess();

  // After an error from these the worker is of no more use. `fds` are the child's socket and log.
  absl::Status StartChild(const wire::StartChild& start, std::span<const int> fds);
  absl::StatusOr<wire::ChildExit> EndChild(bool reused);
  // As EndChild, but the caller can get on while the worker tears the child down.
  void DismissChild(bool reused);

  bool IsAlive() const;
  const wire::Hello& hello() const { return hello_; }

 private:
  absl::Status Ask(const google::protobuf::MessageLite& request, google::protobuf::Message& reply,
                   std::span<const int> fds = {});

  pid_t pid_;
  Channel control_;
  std::filesystem::path scratch_;
  wire::Hello hello_;
  int unread_replies_ = 0;
};

}  // namespace census
