#include "server/ipc/descriptor.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace census {

void Descriptor::Close() {
  if (is_open()) close(std::exchange(fd_, -1));
}

absl::StatusOr<std::pair<Descriptor, Descriptor>> SocketPair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return absl::InternalError(absl::ErrnoToStatus(errno, "socketpair").message());
  }
  return std::pair(Descriptor(ends[0]), Descriptor(ends[1]));
}

}  // namespace census
