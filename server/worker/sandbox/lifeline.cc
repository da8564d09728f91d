#include "server/worker/sandbox/lifeline.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <tuple>

namespace census {
namespace {

std::atomic<int> watched = -1;
std::atomic<const char*> folder = nullptr;

extern "C" void ExitIfHungUp(int /*signal*/) {
  const int saved = errno;
  pollfd control{.fd = watched};
  if (poll(&control, 1, 0) > 0) {
    rmdir(folder);
    _exit(0);
  }
  errno = saved;
}

}  // namespace

Lifeline::Lifeline(int control, const char* scratch)
    : control_(control), flags_(fcntl(control, F_GETFL)) {
  watched = control;
  folder = scratch;
  std::ignore = std::signal(SIGIO, ExitIfHungUp);
  fcntl(control, F_SETOWN, getpid());
  fcntl(control, F_SETFL, flags_ | O_ASYNC);
  ExitIfHungUp(SIGIO);
}

Lifeline::~Lifeline() {
  fcntl(control_, F_SETFL, flags_);
  watched = -1;
}

}  // namespace census
