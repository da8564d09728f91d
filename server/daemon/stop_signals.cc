#include "server/daemon/stop_signals.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <tuple>

namespace census {
namespace {

extern "C" void ExitNow(int /*signal*/) { _exit(0); }

}  // namespace

StopSignals::StopSignals(bool or_end_of_input, absl::Duration exit_timeout) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = Descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
  std::ignore = std::signal(SIGALRM, ExitNow);
  thread_ =
      std::jthread(std::bind_front(&StopSignals::Listen, this), or_end_of_input, exit_timeout);
}

void StopSignals::Listen(const std::stop_token& stop, bool or_end_of_input,
                         absl::Duration exit_timeout) {
  const Descriptor stopped(eventfd(0, EFD_CLOEXEC));
  const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
  std::array<pollfd, 3> fds = {{{.fd = stopped.get(), .events = POLLIN},
                                {.fd = signals_.get(), .events = POLLIN},
                                {.fd = or_end_of_input ? STDIN_FILENO : -1, .events = POLLIN}}};
  while (true) {
    if (poll(fds.data(), fds.size(), -1) < 0) continue;
    if (stop.stop_requested()) return;
    signalfd_siginfo taken{};
    if (fds[1].revents != 0) std::ignore = read(signals_.get(), &taken, sizeof(taken));
    fds[2].fd = -1;
    const absl::MutexLock lock(mutex_);
    if (++count_ == 1) alarm(absl::ToInt64Seconds(exit_timeout));
  }
}

bool StopSignals::Await(int count, absl::Duration patience) const {
  const auto have_come = [&]() ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return count_ >= count; };
  const absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(absl::Condition(&have_come), patience);
}

}  // namespace census
