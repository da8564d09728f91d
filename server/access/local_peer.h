#pragma once

#include <string>

namespace census {

// The two ends of a TCP connection. A host is an IPv4 or IPv6 address, without brackets.
struct Endpoints {
  std::string peer_host;
  int peer_port = 0;
  std::string own_host;
  int own_port = 0;
};

// Whether the peer's socket is on this machine, is still open, and belongs to this process's user.
// It asks the kernel, and says no if that doesn't answer.
bool IsOwnUser(const Endpoints& connection);

}  // namespace census
