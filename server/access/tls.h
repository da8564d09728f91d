#pragma once

#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

namespace census {

struct TlsFiles {
  std::filesystem::path certificate;
  std::filesystem::path key;
  // If set, each client needs a certificate that one of these signed.
  std::filesystem::path client_ca;
};

// Their PEM texts. All are empty for no TLS.
struct Tls {
  bool enabled() const { return !certificate.empty(); }

  std::string certificate;
  std::string key;
  std::string client_ca;
};

// Returns INVALID_ARGUMENT, with the file and what is wrong with it.
absl::StatusOr<Tls> ReadTls(const TlsFiles& files);

}  // namespace census
