#include "server/access/local_peer.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <absl/strings/match.h>

#include "server/ipc/descriptor.h"

namespace census {

bool IsOwnUser(const Endpoints& connection) {
  const uint8_t family = absl::StrContains(connection.peer_host, ':') ? AF_INET6 : AF_INET;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{.header = {.nlmsg_len = sizeof(request),
                       .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                       .nlmsg_flags = NLM_F_REQUEST},
            .body = {.sdiag_family = family,
                     .sdiag_protocol = IPPROTO_TCP,
                     .id = {.idiag_sport = htons(connection.peer_port),
                            .idiag_dport = htons(connection.own_port),
                            .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const Descriptor kernel(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const bool is_found =
      inet_pton(family, connection.peer_host.c_str(), &request.body.id.idiag_src) == 1 &&
      inet_pton(family, connection.own_host.c_str(), &request.body.id.idiag_dst) == 1 &&
      send(kernel.get(), &request, sizeof(request), 0) == sizeof(request) &&
      recv(kernel.get(), &reply, sizeof(reply), MSG_DONTWAIT) == sizeof(reply) &&
      reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
  // A closed socket reads as root's, and where there is none, a listener on its port is found.
  return is_found && reply.body.idiag_inode != 0 && reply.body.idiag_state != TCP_LISTEN &&
         reply.body.idiag_uid == geteuid();
}

}  // namespace census
