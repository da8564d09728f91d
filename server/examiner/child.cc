#include "server/examiner/child.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "server/core/limits.h"
#include "server/core/outage.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// CUDA can take long to start on a busy machine.
constexpr absl::Duration kReadyTimeout = absl::Minutes(2);

// The start of what a job wrote, in plain ASCII.
std::string Excerpt(std::string_view text) {
  std::string plain(text.substr(0, limits::kLogBytes));
  std::ranges::replace_if(plain, [](char c) { return c != '\n' && (c < ' ' || c > '~'); }, '?');
  return plain;
}

std::string Describe(const wire::ChildExit& ended) {
  if (ended.signal() == 0) {
    return absl::StrCat("exited with status ", ended.exit_status(), " without an answer");
  }
  const char* name = sigabbrev_np(ended.signal());
  return name != nullptr ? absl::StrCat("was killed by SIG", name)
                         : absl::StrCat("was killed by signal ", ended.signal());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Start(WorkerProcess& worker,
                                                    const wire::StartChild& start) {
  ASSIGN_OR_RETURN(auto sockets, SocketPair());
  ASSIGN_OR_RETURN(auto log, SocketPair());
  RETURN_IF_ERROR(worker.StartChild(start, std::array{sockets.second.get(), log.second.get()}));
  sockets.second.Close();
  log.second.Close();
  auto child = std::make_unique<Child>(worker, start.reuse(), std::move(sockets.first),
                                       std::move(log.first));
  RETURN_IF_ERROR(child->AwaitReady());
  return child;
}

Child::Child(WorkerProcess& worker, bool reused, Descriptor socket, Descriptor log)
    : worker_(worker),
      reused_(reused),
      channel_(std::move(socket), std::bind_front(&Child::Wait, this)),
      log_socket_(std::move(log)),
      stopped_(eventfd(0, EFD_CLOEXEC)) {}

Child::~Child() { Dismiss(); }

void Child::Dismiss() {
  if (std::exchange(alive_, false)) worker_.DismissChild(reused_);
}

absl::Status Child::AwaitReady() {
  deadline_ = absl::Now() + kReadyTimeout;
  wire::ChildMessage message;
  const absl::Status heard = channel_.Receive(message);
  gpu_name_ = message.ready().gpu_name();
  if (message.has_ready()) return absl::OkStatus();
  if (heard.ok()) return absl::FailedPreconditionError(message.error());
  ASSIGN_OR_RETURN(const ChildEnd end, Explain(heard, kReadyTimeout));
  return absl::FailedPreconditionError(absl::StrCat("a new process ", end.cause, ". ", end.log));
}

absl::StatusOr<ChildEnd> Child::Serve(const ChildSpec& spec, const FileSource& files,
                                      const std::stop_token& stop, MessageSink consume) {
  deadline_ = absl::Now() + spec.timeout;
  log_.clear();
  absl::StatusOr<wire::Finished> finished;
  {
    const std::stop_callback on_stop(stop, [this] { eventfd_write(stopped_.get(), 1); });
    finished = Converse(spec, files, consume);
  }
  if (!finished.ok()) return Explain(finished.status(), spec.timeout);
  if (!reused_ || !finished->reusable() || stop.stop_requested()) Dismiss();
  return ChildEnd{.finished = *std::move(finished)};
}

absl::StatusOr<wire::Finished> Child::Converse(const ChildSpec& spec, const FileSource& files,
                                               MessageSink consume) {
  RETURN_IF_ERROR(channel_.Send(spec.request));
  while (true) {
    wire::ChildMessage message;
    RETURN_IF_ERROR(channel_.Receive(message));
    if (message.has_error()) return absl::AbortedError(Excerpt(message.error()));
    if (message.has_finished()) return message.finished();
    if (!message.has_read_file()) {
      if (!consume(message)) return wire::Finished();
    } else if (spec.readable.contains(message.read_file())) {
      RETURN_IF_ERROR(SendFile(message.read_file(), files));
    } else {
      return absl::AbortedError("it asked for a file that is not its own");
    }
  }
}

absl::Status Child::SendFile(const std::string& sha256, const FileSource& files) {
  absl::Status sent;
  absl::Time asked_at = absl::Now();
  const absl::Status read = files(sha256, [&](std::string data, bool last) {
    // Waiting for the store is not the job's time.
    deadline_ += absl::Now() - asked_at;
    wire::FileChunk chunk;
    chunk.set_data(std::move(data));
    chunk.set_last(last);
    sent = channel_.Send(chunk);
    asked_at = absl::Now();
    return sent;
  });
  RETURN_IF_ERROR(sent);
  // Any other code would be taken for the job's or the worker's doing.
  if (IsOutage(read)) return Outage(read.message(), absl::StatusCode::kInternal);
  return read.ok() ? read : absl::InternalError(read.message());
}

absl::StatusOr<ChildEnd> Child::Explain(const absl::Status& talk, absl::Duration timeout) {
  alive_ = false;
  ASSIGN_OR_RETURN(const wire::ChildExit ended, worker_.EndChild(reused_));
  DrainLog();
  log_ = Excerpt(log_);
  if (ended.out_of_memory()) {
    return ChildEnd{.outcome = v1::OUTCOME_OUT_OF_MEMORY, .cause = "went over the memory limit"};
  }
  if (!ended.excess().empty())
    return ChildEnd{.outcome = v1::OUTCOME_CRASHED, .cause = ended.excess(), .log = log_};
  switch (talk.code()) {
    case absl::StatusCode::kDeadlineExceeded:
      return ChildEnd{
          .outcome = v1::OUTCOME_TIMED_OUT,
          .cause = absl::StrCat("ran past the time limit of ", absl::FormatDuration(timeout))};
    case absl::StatusCode::kUnavailable:
      return ChildEnd{.outcome = v1::OUTCOME_CRASHED,
                      .cause = Describe(ended),
                      .log = log_,
                      .was_killed = ended.signal() == SIGKILL || ended.signal() == SIGTERM};
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDataLoss:
      return ChildEnd{.outcome = v1::OUTCOME_CRASHED,
                      .cause = absl::StrCat("broke off: ", talk.message()),
                      .log = log_};
    default:
      return talk;
  }
}

absl::Status Child::Wait(int fd, short events) {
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

void Child::DrainLog() {
  std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t size = recv(log_socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (size == 0) log_socket_.Close();
  if (size > 0) log_.append(buffer.data(), std::min<size_t>(size, limits::kLogBytes - log_.size()));
}

}  // namespace census
