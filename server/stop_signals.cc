#include "server/stop_signals.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <tuple>

namespace census {
namespace {

extern "C" void ExitNow(int /*signal*/) { _exit(0); }

}  // namespace

StopSignals::StopSignals(bool or_end_of_input) : or_end_of_input_(or_end_of_input) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
}

bool StopSignals::Await(absl::Duration patience) const {
  std::array<pollfd, 2> fds = {{{.fd = signals_.get(), .events = POLLIN},
                                {.fd = or_end_of_input_ ? STDIN_FILENO : -1, .events = POLLIN}}};
  const int milliseconds = patience == absl::InfiniteDuration()
                               ? -1
                               : static_cast<int>(absl::ToInt64Milliseconds(patience));
  while (poll(fds.data(), fds.size(), milliseconds) < 0) {
  }
  signalfd_siginfo taken{};
  if (fds[0].revents != 0) std::ignore = read(signals_.get(), &taken, sizeof(taken));
  return fds[0].revents != 0 || fds[1].revents != 0;
}

void ExitAfter(absl::Duration time) {
  std::ignore = std::signal(SIGALRM, ExitNow);
  alarm(absl::ToInt64Seconds(time));
}

}  // namespace census
