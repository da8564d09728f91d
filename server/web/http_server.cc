#include "server/web/http_server.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "server/access/local_peer.h"
#include "utf8_validity.h"

// The default of 5 would drop connections in a burst.
#define CPPHTTPLIB_LISTEN_BACKLOG 256
#include <httplib.h>

namespace census {
namespace {

// Well above the longest report, so that one which is too long comes back whole to be shortened.
constexpr size_t kMaxFormBytes = size_t{1} << 20U;
// Up to this, the rest is read and dropped. A browser shows no answer before it has sent all.
constexpr size_t kMaxBodyBytes = size_t{64} << 20U;
constexpr size_t kIdleThreads = 8;
constexpr size_t kMaxThreads = 256;
constexpr size_t kMaxWaiting = 256;

std::unique_ptr<httplib::Server> NewServer(const Tls& tls) {
  if (!tls.enabled()) return std::make_unique<httplib::Server>();
  return std::make_unique<httplib::SSLServer>(httplib::SSLServer::PemMemory{
      .cert_pem = tls.certificate.c_str(),
      .cert_pem_len = tls.certificate.size(),
      .key_pem = tls.key.c_str(),
      .key_pem_len = tls.key.size(),
      .client_ca_pem = tls.client_ca.empty() ? nullptr : tls.client_ca.c_str(),
      .client_ca_pem_len = tls.client_ca.size()});
}

std::string ValueOf(const std::map<std::string, std::string>& values, const std::string& name) {
  const auto found = values.find(name);
  return found == values.end() ? "" : found->second;
}

void ReadForm(const httplib::ContentReader& reader, WebRequest& request) {
  std::string form;
  const bool is_read = reader([&](const char* data, size_t size) {
    form.append(data, std::min(size, kMaxFormBytes + 1 - form.size()));
    return true;
  });
  request.is_cut = !is_read || form.size() > kMaxFormBytes;
  for (const std::string_view field : absl::StrSplit(form, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(field, absl::MaxSplits('=', 1));
    std::string value = httplib::decode_query_component(parts.second);
    if (request.is_cut) value.resize(utf8_range::SpanStructurallyValid(value));
    request.parameters.emplace(httplib::decode_query_component(parts.first), std::move(value));
  }
}

}  // namespace

std::string WebRequest::Parameter(const std::string& name) const {
  return ValueOf(parameters, name);
}

std::string WebRequest::Header(const std::string& name) const { return ValueOf(headers, name); }

std::string UrlEncode(const std::string& text) { return httplib::encode_uri_component(text); }

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& address,
                                                              const Tls& tls, Responder respond) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port < 0 || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("--http and --metrics take HOST:PORT, not '", address, "'"));
  }
  const std::string host = address.substr(0, colon);
  const std::string bare_host(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));

  std::unique_ptr<httplib::Server> server = NewServer(tls);
  if (!server->is_valid())
    return absl::InvalidArgumentError("the pages can't use this certificate");
  // The server takes ownership. Connections beyond the threads and the queue are closed.
  server->new_task_queue = [] {
    return std::make_unique<httplib::ThreadPool>(kIdleThreads, kMaxThreads, kMaxWaiting).release();
  };
  // The default would also set SO_REUSEPORT, and hide that another server has the port.
  server->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  server->set_payload_max_length(kMaxBodyBytes);
  // Each open connection holds a thread, and a browser opens several.
  server->set_keep_alive_timeout(1);

  if (port == 0) {
    port = server->bind_to_any_port(bare_host);
  } else if (!server->bind_to_port(bare_host, port)) {
    port = -1;
  }
  if (port < 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", address, ": it is in use, or not this machine's"));
  }
  return std::make_unique<HttpServer>(std::move(server), absl::StrCat(host, ":", port),
                                      std::move(respond));
}

HttpServer::HttpServer(std::unique_ptr<httplib::Server> server, std::string address,
                       Responder respond)
    : server_(std::move(server)), address_(std::move(address)) {
  const auto handle = [this, respond = std::move(respond)](const httplib::Request& given,
                                                           httplib::Response& reply,
                                                           const httplib::ContentReader* form) {
    WebRequest request{.is_post = form != nullptr,
                       .path = given.path,
                       .parameters = {given.params.begin(), given.params.end()}};
    for (const auto& [name, value] : given.headers)
      request.headers.emplace(absl::AsciiStrToLower(name), value);
    if (form != nullptr && !given.is_multipart_form_data()) ReadForm(*form, request);
    request.is_own_user = [&] {
      return IsOwnUser({.peer_host = given.remote_addr,
                        .peer_port = given.remote_port,
                        .own_host = given.local_addr,
                        .own_port = given.local_port});
    };
    request.interrupted = [&] {
      if (stopping_) return absl::UnavailableError("the server is stopping");
      return given.is_connection_closed() ? absl::CancelledError("the reader has gone")
                                          : absl::OkStatus();
    };
    WebResponse response = respond(request);
    reply.status = response.status;
    for (const auto& [name, value] : response.headers) reply.set_header(name, value);
    reply.set_content(std::move(response.body), response.type);
  };
  // A route would match with std::regex, which recurses for each character.
  server_->set_pre_routing_handler(
      [handle](const httplib::Request& request, httplib::Response& reply) {
        if (request.method != "GET" && request.method != "HEAD")
          return httplib::Server::HandlerResponse::Unhandled;
        handle(request, reply, nullptr);
        return httplib::Server::HandlerResponse::Handled;
      });
  server_->Post("/corrections/new",
                [handle](const httplib::Request& request, httplib::Response& reply,
                         const httplib::ContentReader& form) { handle(request, reply, &form); });
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();
}

HttpServer::~HttpServer() {
  stopping_ = true;
  server_->stop();
}

}  // namespace census
