#include "server/web/http_server.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <httplib.h>

namespace census {

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              MetricsSource metrics) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port < 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat("--http takes HOST:PORT, not '", address, "'"));
  }
  const std::string host = address.substr(0, colon);
  const std::string bare_host(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));

  auto server = std::make_unique<httplib::Server>();
  // The default would also set SO_REUSEPORT, and hide that another server has the port.
  server->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server->Get("/metrics", [metrics = std::move(metrics)](const httplib::Request& /*request*/,
                                                         httplib::Response& response) {
    const absl::StatusOr<std::string> text = metrics();
    response.status = text.ok() ? httplib::OK_200 : httplib::InternalServerError_500;
    response.set_content(text.ok() ? *text : text.status().ToString(),
                         "text/plain; version=0.0.4; charset=utf-8");
  });

  if (port == 0) {
    port = server->bind_to_any_port(bare_host);
  } else if (!server->bind_to_port(bare_host, port)) {
    port = -1;
  }
  if (port < 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", address, ": it is in use, or not this machine's"));
  }
  return std::make_unique<HttpServer>(std::move(server), absl::StrCat(host, ":", port));
}

HttpServer::HttpServer(std::unique_ptr<httplib::Server> server, std::string address)
    : server_(std::move(server)),
      address_(std::move(address)),
      thread_([this] { server_->listen_after_bind(); }) {
  server_->wait_until_ready();
}

HttpServer::~HttpServer() { server_->stop(); }

}  // namespace census
