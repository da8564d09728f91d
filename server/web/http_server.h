#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

namespace httplib {
class Server;
}

namespace census {

// Serves /metrics until it is destroyed.
class HttpServer {
 public:
  using MetricsSource = std::function<absl::StatusOr<std::string>()>;

  // `address` is HOST:PORT. Port 0 picks a free one.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           MetricsSource metrics);

  // Takes a server that is bound to `address`.
  HttpServer(std::unique_ptr<httplib::Server> server, std::string address);
  ~HttpServer();

  // With the actual port.
  const std::string& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::jthread thread_;
};

}  // namespace census
