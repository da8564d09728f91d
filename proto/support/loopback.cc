#include "proto/support/loopback.h"

#include <arpa/inet.h>

#include <string>

#include <absl/strings/match.h>

namespace census {

bool IsLoopback(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  if (address.starts_with('[')) {
    const std::string host(address.substr(1, address.find(']') - 1));
    in6_addr six{};
    return inet_pton(AF_INET6, host.c_str(), &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six);
  }
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr four{};
  if (inet_pton(AF_INET, host.c_str(), &four) != 1)
    return absl::EqualsIgnoreCase(host, "localhost");
  return ntohl(four.s_addr) >> 24U == IN_LOOPBACKNET;
}

}  // namespace census
