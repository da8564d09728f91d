#pragma once

#include <optional>
#include <string>
#include <vector>

#include "census/v1/admin.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Bearer tokens. Of a secret, only the hash is kept. Nothing is cached, so a change holds at once,
// whichever process made it. Returns the errors of their RPCs. Thread-safe.
class Tokens {
 public:
  struct Lookup {
    // Some token has been made, though it may be revoked.
    bool any_exists = false;
    // The one that has this secret, unless it is revoked. It may be unconfirmed.
    std::optional<v1::Token> token;
  };

  explicit Tokens(Database& database) : database_(database) {}

  // Requires a valid token.
  absl::StatusOr<v1::CreateTokenResponse> Create(v1::Token token);
  // Makes it the secret of the administrator's token `admin`, in place of any other.
  absl::Status SetAdmin(std::string_view secret);
  absl::StatusOr<v1::Token> Revoke(const std::string& name);
  // Makes each token in force wait for Confirm, and returns their number.
  absl::StatusOr<int> Suspend();
  absl::StatusOr<v1::ConfirmTokensResponse> Confirm(const v1::ConfirmTokensRequest& request);
  absl::StatusOr<std::vector<v1::Token>> List(const std::string& after_name, int limit);
  absl::StatusOr<Lookup> Find(std::string_view secret);

 private:
  Database& database_;
};

}  // namespace census
