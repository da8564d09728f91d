#include "server/access/tls.h"

#include <fstream>
#include <memory>
#include <sstream>

#include <absl/strings/str_cat.h>
#include <openssl/ssl.h>

#include "server/core/status_macros.h"

namespace census {
namespace {

// `is_sound` is what OpenSSL made of the file.
absl::StatusOr<std::string> Read(const std::filesystem::path& path, bool is_sound,
                                 std::string_view expected) {
  const std::ifstream file(path);
  if (!file) {
    return absl::InvalidArgumentError(
        absl::ErrnoToStatus(errno, "cannot read " + path.string()).message());
  }
  if (!is_sound)
    return absl::InvalidArgumentError(absl::StrCat(path.string(), " is not ", expected));
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace

absl::StatusOr<Tls> ReadTls(const TlsFiles& files) {
  Tls tls;
  if (files.certificate.empty()) return tls;
  const std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> trial(SSL_CTX_new(TLS_server_method()),
                                                           SSL_CTX_free);
  // By default it would ask on the terminal.
  SSL_CTX_set_default_passwd_cb(trial.get(), [](char*, int, int, void*) { return 0; });

  const bool has_chain =
      SSL_CTX_use_certificate_chain_file(trial.get(), files.certificate.c_str()) == 1;
  ASSIGN_OR_RETURN(tls.certificate, Read(files.certificate, has_chain, "a usable PEM certificate"));
  const bool has_key =
      SSL_CTX_use_PrivateKey_file(trial.get(), files.key.c_str(), SSL_FILETYPE_PEM) == 1 &&
      SSL_CTX_check_private_key(trial.get()) == 1;
  ASSIGN_OR_RETURN(tls.key, Read(files.key, has_key,
                                 "the unencrypted PEM key of " + files.certificate.string()));
  if (files.client_ca.empty()) return tls;
  const bool has_ca = SSL_CTX_load_verify_file(trial.get(), files.client_ca.c_str()) == 1;
  ASSIGN_OR_RETURN(tls.client_ca, Read(files.client_ca, has_ca, "a PEM certificate"));
  return tls;
}

}  // namespace census
