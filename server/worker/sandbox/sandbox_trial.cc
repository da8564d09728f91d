#include "server/worker/sandbox/sandbox_trial.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>

#include <absl/strings/str_cat.h>

#include "server/core/limits.h"
#include "server/ipc/descriptor.h"
#include "server/ipc/scratch.h"

namespace census {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTrialBytes = 64 * limits::kMiB;

enum Ending : uint8_t { kHeld, kBreached, kUnusable };

// Each returns what a job could do that it must not, or nothing.

std::string BreachFiles(const fs::path& outside, std::vector<fs::path> secrets) {
  secrets.insert(secrets.end(),
                 {outside / "canary", absl::StrCat("/proc/", getppid(), "/environ")});
  for (const fs::path& secret : secrets) {
    if (std::ifstream(secret)) return absl::StrCat("a job can read ", secret.string());
  }
  return std::ofstream(outside / "new") ? "a job can write outside its scratch folder" : "";
}

std::string BreachSyscalls() {
  for (const int family : {AF_INET, AF_UNIX}) {
    if (Descriptor(socket(family, SOCK_DGRAM, 0)).is_open()) return "a job can open a socket";
  }
  if (const pid_t child = _Fork(); child >= 0) {
    if (child == 0) _exit(0);
    return "a job can start a process";
  }
  if (kill(getppid(), 0) == 0) return "a job can signal other processes";
  // Unfiltered, this fails too, but because nothing is being traced.
  ptrace(PTRACE_CONT, getppid(), nullptr, nullptr);
  return errno == EPERM ? "" : "a job can trace other processes";
}

std::string BreachLimits() {
  if (mmap(nullptr, 2 * kTrialBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
    return "a job can exceed its memory limit";
  const rlimit none{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  return setrlimit(RLIMIT_AS, &none) == 0 ? "a job can raise its limits" : "";
}

// Runs `breach` in a confined child.
std::pair<Ending, std::string> Try(const Sandbox& sandbox, const fs::path& scratch,
                                   const std::function<std::string()>& breach) {
  auto ends = SocketPair();
  if (!ends.ok()) return {kBreached, std::string(ends.status().message())};
  // Without the handlers of fork(), one of which would leave a file of OpenMP's behind.
  const pid_t child = _Fork();
  if (child == 0) {
    const absl::Status entered = sandbox.Enter({.scratch = scratch, .mapped_bytes = kTrialBytes});
    const std::string said = entered.ok() ? breach() : std::string(entered.message());
    std::ignore = write(ends->second.get(), said.data(), said.size());
    if (!entered.ok()) _exit(kUnusable);
    _exit(said.empty() ? kHeld : kBreached);
  }
  ends->second.Close();
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status))
    return {kUnusable, "the process that tried it didn't finish"};
  std::string said(limits::kLogBytes, '\0');
  said.resize(std::max<ssize_t>(read(ends->first.get(), said.data(), said.size()), 0));
  return {static_cast<Ending>(WEXITSTATUS(status)), said};
}

}  // namespace

Trial TrySandbox(const Sandbox& sandbox, const fs::path& folder,
                 std::span<const fs::path> secrets) {
  const fs::path outside = folder / "trial";
  std::error_code ignored;
  fs::create_directories(outside / "scratch", ignored);
  if (!std::ofstream(outside / "canary")) return {.gaps = {"cannot write in " + folder.string()}};

  Trial trial;
  const auto attempt = [&](Guard guard, const std::string& name,
                           const std::function<std::string()>& breach) {
    const auto [ending, said] = Try(sandbox.With({guard}), outside / "scratch", breach);
    if (ending != kUnusable) trial.usable.insert(guard);
    if (ending == kHeld) {
      trial.passed.push_back(name);
    } else {
      trial.gaps.push_back(absl::StrCat(name, ": ", said));
    }
  };
  attempt(Guard::kLandlock, "landlock",
          [&] { return BreachFiles(outside, {secrets.begin(), secrets.end()}); });
  attempt(Guard::kSeccomp, "seccomp", BreachSyscalls);
  attempt(Guard::kRlimits, "rlimits", BreachLimits);
  RemoveScratchFolder(outside);
  return trial;
}

}  // namespace census
