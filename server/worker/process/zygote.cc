#include "server/worker/process/zygote.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "server/core/limits.h"
#include "server/core/messages.h"
#include "server/core/status_macros.h"
#include "server/ipc/channel.h"
#include "server/ipc/scratch.h"
#include "server/worker/process/child.h"
#include "server/worker/process/huge_pages.h"
#include "server/worker/process/interpreter.h"
#include "server/worker/sandbox/footprint.h"
#include "server/worker/sandbox/lifeline.h"

namespace census {
namespace {

namespace fs = std::filesystem;

constexpr int kChildSocket = 3;
constexpr int kWatchIntervalMs = 20;
constexpr unsigned kWatchesPerThoroughOne = 25;
// What CUDA's libraries come to keep in the host's memory.
constexpr int64_t kCudaBytes = 3072 * limits::kMiB;

// Leaves the child an empty input, its log and its socket, and no other descriptor.
void KeepOnly(const Descriptor& socket, const Descriptor& log) {
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  dup2(socket.get(), kChildSocket);
  closefrom(kChildSocket + 1);
}

class Zygote {
 public:
  Zygote(Descriptor control, const Sandbox& sandbox, const fs::path& scratch)
      : control_fd_(control.get()),
        control_(std::move(control), std::bind_front(&Zygote::Wait, this)),
        sandbox_(sandbox),
        scratch_(scratch),
        single_{.scratch = scratch / "job"},
        reused_{.scratch = scratch / "reused"} {}

  absl::Status Serve() {
    while (true) {
      wire::WorkerRequest request;
      std::vector<Descriptor> fds;
      if (!control_.Receive(request, &fds).ok()) break;
      if (request.has_start()) {
        RETURN_IF_ERROR(Start(request.start(), std::move(fds)));
        if (!control_.Send(wire::ChildStarted()).ok()) break;
      } else {
        ASSIGN_OR_RETURN(const wire::ChildExit ended,
                         End(request.end().reused() ? reused_ : single_));
        if (!control_.Send(ended).ok()) break;
      }
    }
    RETURN_IF_ERROR(End(single_).status());
    return End(reused_).status();
  }

 private:
  struct Slot {
    fs::path scratch;
    pid_t pid = 0;
    // Where the address space has no limit: in a reused child, and with CUDA, which wouldn't start.
    std::optional<int64_t> max_resident_bytes;
    // Why it was killed, if it was.
    wire::ChildExit verdict;
  };

  // Watches the children meanwhile.
  absl::Status Wait(int fd, short events) {
    pollfd ready{.fd = fd, .events = events};
    while (poll(&ready, 1, single_.pid == 0 && reused_.pid == 0 ? -1 : kWatchIntervalMs) == 0) {
      const bool thorough = ++watches_ % kWatchesPerThoroughOne == 0;
      for (Slot* slot : {&single_, &reused_}) Watch(*slot, thorough);
    }
    return absl::OkStatus();
  }

  static void Watch(Slot& slot, bool thorough) {
    if (slot.pid == 0) return;
    const Footprint footprint = MeasureFootprint(slot.pid, slot.scratch, thorough);
    if (slot.max_resident_bytes && footprint.resident_bytes > *slot.max_resident_bytes)
      slot.verdict.set_out_of_memory(true);
    if (!footprint.excess.empty()) slot.verdict.set_excess(footprint.excess);
    if (footprint.is_defunct || slot.verdict.ByteSizeLong() > 0) kill(slot.pid, SIGKILL);
  }

  void Import(const wire::StartChild& start) const {
    const Lifeline lifeline(control_fd_, scratch_.c_str());
    if (Preload({start.preload().begin(), start.preload().end()})) UseHugePages();
  }

  absl::Status Start(const wire::StartChild& start, std::vector<Descriptor> fds) {
    Slot& slot = start.reuse() ? reused_ : single_;
    if (fds.size() != 2 || slot.pid != 0)
      return absl::InternalError("a child was started out of turn");
    if (!start.preload().empty()) Import(start);
    if (start.reuse()) WatchLibraries();
    slot.max_resident_bytes.reset();
    if (start.reuse() || start.has_gpu()) {
      slot.max_resident_bytes =
          ResidentBytes(self_) + start.memory_bytes() + (start.has_gpu() ? kCudaBytes : 0);
    }
    if (mkdir(slot.scratch.c_str(), S_IRWXU) != 0) return absl::ErrnoToStatus(errno, "mkdir");
    const pid_t pid = ForkInterpreter();
    if (pid < 0) return absl::ErrnoToStatus(errno, "fork");
    if (pid > 0) {
      slot.pid = pid;
      return absl::OkStatus();
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != self_) _exit(1);
    KeepOnly(fds[0], fds[1]);
    BeChild(Channel(Descriptor(kChildSocket)), start, sandbox_, slot.scratch);
    // Tearing down Python and torch would cost more than most jobs do.
    _exit(0);
  }

  static absl::StatusOr<wire::ChildExit> End(Slot& slot) {
    wire::ChildExit ended = std::exchange(slot.verdict, {});
    if (slot.pid == 0) return ended;
    kill(slot.pid, SIGKILL);
    int status = 0;
    waitpid(std::exchange(slot.pid, 0), &status, 0);
    if (WIFSIGNALED(status)) ended.set_signal(WTERMSIG(status));
    if (WIFEXITED(status)) ended.set_exit_status(WEXITSTATUS(status));
    if (!RemoveScratchFolder(slot.scratch))
      return absl::InternalError("cannot empty the scratch folder");
    return ended;
  }

  const pid_t self_ = getpid();
  const int control_fd_;
  Channel control_;
  const Sandbox& sandbox_;
  const fs::path scratch_;
  Slot single_;
  Slot reused_;
  unsigned watches_ = 0;
};

}  // namespace

absl::Status ServeChildren(Descriptor control, const Sandbox& sandbox, const fs::path& scratch) {
  return Zygote(std::move(control), sandbox, scratch).Serve();
}

}  // namespace census
