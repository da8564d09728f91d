#include "server/examiner/worker_process.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/process.h"
#include "server/core/status_macros.h"
#include "server/ipc/scratch.h"

namespace census {
namespace {

// Importing torch or a preloaded package from a cold disk can take this long.
constexpr int kReplyTimeoutMs = 300'000;

absl::Status AwaitWorker(int fd, short events) {
  pollfd ready{.fd = fd, .events = events};
  if (poll(&ready, 1, kReplyTimeoutMs) == 0) return absl::UnavailableError("the worker hangs");
  return absl::OkStatus();
}

// Built from nothing, since jobs can read it and the server's may hold secrets.
std::vector<std::string> Environment(const WorkerProcess::Options& options) {
  std::vector<std::string> variables;
  if (!options.cpu_kernels.empty()) {
    variables.push_back("ATEN_CPU_CAPABILITY=" + options.cpu_kernels);
  }
  for (const char* name :
       {"LD_LIBRARY_PATH", "MKL_CBWR", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"}) {
    if (const char* value = std::getenv(name)) variables.push_back(absl::StrCat(name, "=", value));
  }
  // OpenMP reads these as it is loaded, before the worker's main() could set them.
  variables.insert(variables.end(), {"OMP_NUM_THREADS=1", "MKL_NUM_THREADS=1"});
  return variables;
}

wire::WorkerRequest EndRequest(bool reused) {
  wire::WorkerRequest request;
  request.mutable_end()->set_reused(reused);
  return request;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(const Options& options) {
  ASSIGN_OR_RETURN(auto sockets, SocketPair());
  ASSIGN_OR_RETURN(const std::filesystem::path scratch, MakeScratchFolder("census-worker"));
  std::vector<std::string> command = {options.program, "--scratch",         scratch,
                                      "--environment", options.environment, "--project",
                                      options.project};
  for (const std::string& folder : options.python_path) {
    command.insert(command.end(), {"--python-path", std::filesystem::absolute(folder)});
  }
  for (const std::filesystem::path& secret : options.secrets)
    command.insert(command.end(), {"--secret", std::filesystem::absolute(secret)});
  // Its standard input is the control socket.
  const absl::StatusOr<pid_t> pid =
      Spawn(command, sockets.second.get(), STDERR_FILENO, Environment(options));
  if (!pid.ok()) {
    RemoveScratchFolder(scratch);
    return pid.status();
  }
  sockets.second.Close();

  auto worker = std::make_unique<WorkerProcess>(*pid, std::move(sockets.first), scratch);
  if (!worker->control_.Receive(worker->hello_).ok()) {
    return absl::UnavailableError("a worker died while it started");
  }
  if (!worker->hello_.error().empty()) {
    return absl::UnavailableError("a worker cannot start: " + worker->hello_.error());
  }
  if (const auto& gaps = worker->hello_.sandbox_gaps();
      !gaps.empty() && !options.allow_unsandboxed) {
    return absl::FailedPreconditionError(
        absl::StrCat("the sandbox failed its test: ", absl::StrJoin(gaps, "; "),
                     ". To run trusted code all the same, give --allow-unsandboxed, or set "
                     "CENSUS_ALLOW_UNSANDBOXED=1"));
  }
  return worker;
}

WorkerProcess::WorkerProcess(pid_t pid, Descriptor control, std::filesystem::path scratch)
    : pid_(pid), control_(std::move(control), AwaitWorker), scratch_(std::move(scratch)) {}

WorkerProcess::~WorkerProcess() {
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  RemoveScratchFolder(scratch_);
}

absl::Status WorkerProcess::Ask(const google::protobuf::MessageLite& request,
                                google::protobuf::Message& reply, std::span<const int> fds) {
  absl::Status status = control_.Send(request, fds);
  for (wire::ChildExit ignored; status.ok() && unread_replies_ > 0; --unread_replies_)
    status = control_.Receive(ignored);
  if (status.ok()) status = control_.Receive(reply);
  if (status.ok()) return status;
  return absl::UnavailableError(absl::StrCat("a worker failed: ", status.message()));
}

absl::Status WorkerProcess::StartChild(const wire::StartChild& start, std::span<const int> fds) {
  wire::ChildStarted started;
  wire::WorkerRequest request;
  *request.mutable_start() = start;
  return Ask(request, started, fds);
}

absl::StatusOr<wire::ChildExit> WorkerProcess::EndChild(bool reused) {
  wire::ChildExit ended;
  RETURN_IF_ERROR(Ask(EndRequest(reused), ended));
  return ended;
}

void WorkerProcess::DismissChild(bool reused) {
  // If the worker is gone, the next request finds out.
  if (control_.Send(EndRequest(reused)).ok()) ++unread_replies_;
}

bool WorkerProcess::IsAlive() const {
  siginfo_t exited{};
  return waitid(P_PID, pid_, &exited, WEXITED | WNOHANG | WNOWAIT) == 0 && exited.si_pid == 0;
}

}  // namespace census
