#include "server/scheduler/child.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "server/core/limits.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// Waits on a child's socket, while it drains the log and watches the clock and the stop token.
class Watch {
 public:
  Watch(Descriptor log, absl::Time deadline, const std::stop_token& stop)
      : log_socket_(std::move(log)),
        deadline_(deadline),
        on_stop_(stop, [this] { eventfd_write(stopped_.get(), 1); }) {}

  absl::Status Wait(int fd, short events) {
    while (true) {
      const absl::Duration left = deadline_ - absl::Now();
      if (left <= absl::ZeroDuration()) return absl::DeadlineExceededError("out of time");
      std::array<pollfd, 3> fds = {{{.fd = fd, .events = events},
                                    {.fd = log_socket_.get(), .events = POLLIN},
                                    {.fd = stopped_.get(), .events = POLLIN}}};
      const timespec timeout = absl::ToTimespec(left);
      ppoll(fds.data(), fds.size(), &timeout, nullptr);
      if (fds[2].revents != 0) return absl::CancelledError("stopped");
      if (fds[1].revents != 0) DrainLog();
      if (fds[0].revents != 0) return absl::OkStatus();
    }
  }

  // Printable ASCII and line ends only.
  std::string Log() {
    DrainLog();
    std::ranges::replace_if(log_, [](char c) { return c != '\n' && (c < ' ' || c > '~'); }, '?');
    return log_;
  }

 private:
  void DrainLog() {
    std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const ssize_t size = recv(log_socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size == 0) log_socket_.Close();
    if (size > 0)
      log_.append(buffer.data(), std::min<size_t>(size, limits::kLogBytes - log_.size()));
  }

  Descriptor log_socket_;
  std::string log_;
  absl::Time deadline_;
  Descriptor stopped_{eventfd(0, EFD_CLOEXEC)};
  std::stop_callback<std::function<void()>> on_stop_;
};

absl::Status Converse(Channel& channel, Files& files, const ChildSpec& spec,
                      absl::FunctionRef<bool(wire::JobMessage&)> consume) {
  RETURN_IF_ERROR(channel.Send(spec.request));
  while (true) {
    wire::JobMessage message;
    RETURN_IF_ERROR(channel.Receive(message));
    if (message.has_error()) return absl::AbortedError(message.error());
    if (!message.has_read_file()) {
      if (consume(message)) return absl::OkStatus();
      continue;
    }
    if (!spec.readable.contains(message.read_file())) {
      return absl::AbortedError("it asked for a file that is not its own");
    }
    absl::Status sent;
    const absl::Status read = files.Read(message.read_file(), [&](std::string data, bool last) {
      wire::FileChunk chunk;
      chunk.set_data(std::move(data));
      chunk.set_last(last);
      return sent = channel.Send(chunk);
    });
    RETURN_IF_ERROR(sent);
    if (!read.ok()) return absl::InternalError(read.message());
  }
}

std::string Describe(const wire::JobEnded& ended) {
  if (ended.signal() == 0) {
    return absl::StrCat("exited with status ", ended.exit_status(), " without an answer");
  }
  const char* name = sigabbrev_np(ended.signal());
  return name != nullptr ? absl::StrCat("was killed by SIG", name)
                         : absl::StrCat("was killed by signal ", ended.signal());
}

}  // namespace

absl::StatusOr<ChildEnd> RunChild(WorkerProcess& worker, Files& files, const ChildSpec& spec,
                                  const std::stop_token& stop,
                                  absl::FunctionRef<bool(wire::JobMessage&)> consume) {
  ASSIGN_OR_RETURN(auto sockets, SocketPair());
  ASSIGN_OR_RETURN(auto log, SocketPair());
  wire::JobStarted started;
  RETURN_IF_ERROR(
      worker.Ask(spec.start, started, std::array{sockets.second.get(), log.second.get()}));
  sockets.second.Close();
  log.second.Close();

  Watch watch(std::move(log.first), absl::Now() + spec.timeout, stop);
  Channel channel(std::move(sockets.first), std::bind_front(&Watch::Wait, &watch));
  absl::Status talk = Converse(channel, files, spec, consume);
  wire::JobEnded ended;
  RETURN_IF_ERROR(worker.Ask(wire::EndJob(), ended));

  switch (talk.code()) {
    case absl::StatusCode::kOk:
      return ChildEnd{};
    case absl::StatusCode::kDeadlineExceeded:
      return ChildEnd{
          .outcome = v1::OUTCOME_TIMED_OUT,
          .cause = absl::StrCat("ran past the time limit of ", absl::FormatDuration(spec.timeout))};
    case absl::StatusCode::kUnavailable:
      return ChildEnd{.outcome = v1::OUTCOME_CRASHED, .cause = Describe(ended), .log = watch.Log()};
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDataLoss:
      return ChildEnd{.outcome = v1::OUTCOME_CRASHED,
                      .cause = absl::StrCat("broke off: ", talk.message()),
                      .log = watch.Log()};
    default:
      return talk;
  }
}

}  // namespace census
