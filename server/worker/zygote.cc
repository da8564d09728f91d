#include "server/worker/zygote.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "server/core/messages.h"
#include "server/core/status_macros.h"
#include "server/ipc/scratch.h"
#include "server/worker/interpreter.h"
#include "server/worker/job.h"

namespace census {
namespace {

constexpr int kJobSocket = 3;

// Leaves the child an empty input, its log and its socket, and no other descriptor.
void KeepOnly(const Descriptor& socket, const Descriptor& log) {
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  dup2(socket.get(), kJobSocket);
  closefrom(kJobSocket + 1);
}

[[noreturn]] void BecomeJob(pid_t parent, const wire::StartJob& start,
                            const std::vector<Descriptor>& fds, const Sandbox& sandbox) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  KeepOnly(fds[0], fds[1]);
  RunJob(Channel(Descriptor(kJobSocket)), sandbox.Enter(start.memory_bytes()));
  // Tearing down Python and torch would cost more than most jobs do.
  _exit(0);
}

wire::JobEnded Reap(pid_t child) {
  kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  wire::JobEnded ended;
  if (WIFSIGNALED(status)) ended.set_signal(WTERMSIG(status));
  if (WIFEXITED(status)) ended.set_exit_status(WEXITSTATUS(status));
  return ended;
}

}  // namespace

absl::Status ServeJobs(Channel& control, const Sandbox& sandbox) {
  const pid_t self = getpid();
  while (true) {
    wire::StartJob start;
    std::vector<Descriptor> fds;
    if (!control.Receive(start, &fds).ok()) return absl::OkStatus();
    if (fds.size() != 2) return absl::InternalError("a job came without its descriptors");
    Preload({start.preload().begin(), start.preload().end()});
    if (mkdir(sandbox.scratch().c_str(), S_IRWXU) != 0) return absl::ErrnoToStatus(errno, "mkdir");

    const pid_t child = ForkInterpreter();
    if (child < 0) return absl::ErrnoToStatus(errno, "fork");
    if (child == 0) BecomeJob(self, start, fds, sandbox);
    fds.clear();

    wire::EndJob end;
    const bool connected = control.Send(wire::JobStarted()).ok() && control.Receive(end).ok();
    const wire::JobEnded ended = Reap(child);
    if (!RemoveScratchFolder(sandbox.scratch())) {
      return absl::InternalError("cannot empty the scratch folder");
    }
    if (!connected || !control.Send(ended).ok()) return absl::OkStatus();
  }
}

}  // namespace census
