#include "server/ipc/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>

#include <absl/strings/str_cat.h>

#include "server/core/bounded_parse.h"
#include "server/core/limits.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

constexpr size_t kMaxDescriptors = 2;

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(kMaxDescriptors * sizeof(int))> bytes{};
};

bool ShouldRetry() { return errno == EINTR || errno == EAGAIN; }

absl::Status PeerGone() { return absl::UnavailableError("the other process is gone"); }

void Attach(std::span<const int> fds, ControlBuffer& control, msghdr& header) {
  header.msg_control = control.bytes.data();
  header.msg_controllen = CMSG_SPACE(fds.size_bytes());
  cmsghdr* rights = CMSG_FIRSTHDR(&header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(fds.size_bytes());
  std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
}

void Detach(const msghdr& header, std::vector<Descriptor>& fds) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return;
  for (size_t at = 0; at < rights->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof(int));
    fds.emplace_back(fd);
  }
}

}  // namespace

absl::Status Channel::Wait(short events) {
  if (waiter_) return waiter_(socket_.get(), events);
  pollfd ready{.fd = socket_.get(), .events = events};
  poll(&ready, 1, -1);
  return absl::OkStatus();
}

absl::Status Channel::Send(const google::protobuf::MessageLite& message, std::span<const int> fds) {
  if (fds.size() > kMaxDescriptors) return absl::InvalidArgumentError("too many descriptors");
  const auto size = static_cast<uint32_t>(message.ByteSizeLong());
  std::string frame(reinterpret_cast<const char*>(&size), sizeof(size));
  if (!message.AppendToString(&frame)) return absl::DataLossError("a message is too large");

  for (std::span<char> rest = frame; !rest.empty();) {
    RETURN_IF_ERROR(Wait(POLLOUT));
    iovec data{.iov_base = rest.data(), .iov_len = rest.size()};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1};
    ControlBuffer control;
    if (!fds.empty()) Attach(fds, control, header);
    const ssize_t sent = sendmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && ShouldRetry()) continue;
    if (sent < 0) return PeerGone();
    rest = rest.subspan(sent);
    fds = {};
  }
  return absl::OkStatus();
}

absl::Status Channel::Read(std::span<char> buffer, std::vector<Descriptor>* fds) {
  while (!buffer.empty()) {
    RETURN_IF_ERROR(Wait(POLLIN));
    iovec data{.iov_base = buffer.data(), .iov_len = buffer.size()};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1};
    ControlBuffer control;
    if (fds != nullptr) {
      header.msg_control = control.bytes.data();
      header.msg_controllen = control.bytes.size();
    }
    const ssize_t received = recvmsg(socket_.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0 && ShouldRetry()) continue;
    if (received <= 0) return PeerGone();
    if (fds != nullptr) Detach(header, *fds);
    buffer = buffer.subspan(received);
  }
  return absl::OkStatus();
}

absl::Status Channel::Receive(google::protobuf::Message& message, std::vector<Descriptor>* fds) {
  uint32_t size = 0;
  RETURN_IF_ERROR(Read({reinterpret_cast<char*>(&size), sizeof(size)}, fds));
  if (size > limits::kFrameBytes) {
    return absl::DataLossError(absl::StrCat("a message of ", size, " bytes is too large"));
  }
  // It grows as bytes come, so that a mere claim costs no memory.
  std::string body;
  while (body.size() < size) {
    const size_t start = body.size();
    body.resize(std::min<size_t>(size, start + (limits::kMiB / 16)));
    RETURN_IF_ERROR(Read(std::span(body).subspan(start), nullptr));
  }
  const absl::Status parsed = ParseBounded(body, message);
  return parsed.ok() ? parsed : absl::DataLossError(parsed.message());
}

}  // namespace census
