#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

#include "server/access/tls.h"

namespace httplib {
class Server;
}

namespace census {

struct WebRequest {
  // Both are empty if it is absent.
  std::string Parameter(const std::string& name) const;
  std::string Header(const std::string& name) const;

  bool is_post = false;
  // Decoded.
  std::string path;
  // Of the query, and of a posted form.
  std::map<std::string, std::string> parameters;
  // By lower-case name.
  std::map<std::string, std::string> headers;
  // The form was too long, and only its start was read.
  bool is_cut = false;
  // As in Credentials.
  std::function<bool()> is_own_user;
  // Returns why to stop working on it, if there is a reason.
  std::function<absl::Status()> interrupted;
};

struct WebResponse {
  int status = 200;
  std::string type = "text/html; charset=utf-8";
  std::string body;
  std::map<std::string, std::string> headers;
};

// For one segment of a path, or one value of a query.
std::string UrlEncode(const std::string& text);

// Passes GET and POST requests to a responder until it is destroyed.
class HttpServer {
 public:
  // Called from several threads.
  using Responder = std::function<WebResponse(const WebRequest&)>;

  // `address` is HOST:PORT. Port 0 picks a free one. Returns INVALID_ARGUMENT for a bad address or
  // certificate, and FAILED_PRECONDITION if it can't listen there.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const std::string& address,
                                                           const Tls& tls, Responder respond);

  // Takes a server that is bound to `address`.
  HttpServer(std::unique_ptr<httplib::Server> server, std::string address, Responder respond);
  ~HttpServer();

  // With the actual port.
  const std::string& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  std::string address_;
  std::atomic<bool> stopping_ = false;
  std::jthread thread_;
};

}  // namespace census
