// How the client reaches a server.

#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace grpc {
class Channel;
}

namespace census::client {

struct TlsOptions {
  // Loopback is in plain text and all else under TLS, unless one of these says otherwise.
  bool forced = false;
  bool plaintext = false;
  // PEM files. Any of them forces TLS. By default, the system's authorities are trusted.
  std::filesystem::path ca;
  std::filesystem::path certificate;
  std::filesystem::path key;
};

bool UsesTls(const std::string& address, const TlsOptions& tls);

// Throws Error for a file that can't be used.
std::shared_ptr<grpc::Channel> Dial(const std::string& address, const TlsOptions& tls);

}  // namespace census::client
