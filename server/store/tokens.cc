#include "server/store/tokens.h"

#include <algorithm>
#include <array>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <openssl/rand.h>

#include "proto/support/sha256.h"
#include "server/core/status_macros.h"
#include "server/store/rows.h"

namespace census {
namespace {

// With 256 random bits there is nothing to guess, so its hash needs neither salt nor slowness.
std::string NewSecret() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1)
    Abort(absl::InternalError("the system gave no random bytes"));
  return "census_" +
         absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

void SaveToken(Transaction& sql, const v1::Token& token, std::string_view secret) {
  sql.Execute(
      "INSERT INTO tokens VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET sha256 = ?2, token "
      "= ?3",
      token.name(), Sha256().Add(secret).Finish(), token);
}

v1::Token RequireToken(Transaction& sql, const std::string& name) {
  auto token = sql.Find<v1::Token>("SELECT token FROM tokens WHERE name = ?", name);
  // The name stays out of the message, since it may be a secret that was given by mistake.
  if (!token) Abort(absl::NotFoundError("no token has that name"));
  return *std::move(token);
}

std::vector<v1::Token> Unrevoked(Transaction& sql) {
  std::vector<v1::Token> tokens;
  for (Rows rows = sql.Query("SELECT token FROM tokens WHERE sha256 IS NOT NULL ORDER BY name");
       rows.Next();)
    tokens.push_back(rows.Parse<v1::Token>(0));
  return tokens;
}

void SetUnconfirmed(Transaction& sql, v1::Token& token, bool unconfirmed) {
  token.set_unconfirmed(unconfirmed);
  sql.Execute("UPDATE tokens SET token = ? WHERE name = ?", token, token.name());
}

}  // namespace

absl::StatusOr<v1::CreateTokenResponse> Tokens::Create(v1::Token token) {
  *token.mutable_create_time() = Now();
  token.clear_revoke_time();
  token.clear_unconfirmed();
  return database_.Write([&](Transaction& sql) {
    if (sql.Execute("SELECT 1 FROM tokens WHERE name = ? AND sha256 IS NOT NULL", token.name())) {
      Abort(absl::AlreadyExistsError(absl::StrCat("there is a token named '", token.name(),
                                                  "' already. To replace it, revoke it first")));
    }
    v1::CreateTokenResponse created;
    *created.mutable_token() = token;
    created.set_secret(NewSecret());
    SaveToken(sql, token, created.secret());
    return created;
  });
}

absl::Status Tokens::SetAdmin(std::string_view secret) {
  v1::Token admin;
  admin.set_name("admin");
  admin.set_role(v1::ROLE_ADMIN);
  *admin.mutable_create_time() = Now();
  ASSIGN_OR_RETURN(const Lookup found, Find(secret));
  if (!found.token)
    return database_.Write([&](Transaction& sql) { SaveToken(sql, admin, secret); });
  if (found.token->role() == v1::ROLE_ADMIN) {
    if (!found.token->unconfirmed()) return absl::OkStatus();
    // Whoever starts the server vouches for it.
    v1::ConfirmTokensRequest own;
    own.add_names(found.token->name());
    return Confirm(own).status();
  }
  return absl::InvalidArgumentError(absl::StrCat("the admin token's file holds the secret of '",
                                                 found.token->name(),
                                                 "', who is no administrator"));
}

absl::StatusOr<v1::Token> Tokens::Revoke(const std::string& name) {
  return database_.Write([&](Transaction& sql) {
    v1::Token token = RequireToken(sql, name);
    if (!token.has_revoke_time()) *token.mutable_revoke_time() = Now();
    token.clear_unconfirmed();
    sql.Execute("UPDATE tokens SET sha256 = NULL, token = ? WHERE name = ?", token, name);
    return token;
  });
}

absl::StatusOr<int> Tokens::Suspend() {
  return database_.Write([](Transaction& sql) {
    std::vector<v1::Token> tokens = Unrevoked(sql);
    for (v1::Token& token : tokens) SetUnconfirmed(sql, token, true);
    return static_cast<int>(tokens.size());
  });
}

absl::StatusOr<v1::ConfirmTokensResponse> Tokens::Confirm(const v1::ConfirmTokensRequest& request) {
  return database_.Write([&](Transaction& sql) {
    for (const std::string& name : request.names()) RequireToken(sql, name);
    v1::ConfirmTokensResponse confirmed;
    for (v1::Token& token : Unrevoked(sql)) {
      const bool is_meant = request.all() || std::ranges::count(request.names(), token.name()) > 0;
      if (!is_meant || !token.unconfirmed()) continue;
      SetUnconfirmed(sql, token, false);
      *confirmed.add_tokens() = std::move(token);
    }
    return confirmed;
  });
}

absl::StatusOr<std::vector<v1::Token>> Tokens::List(const std::string& after_name, int limit) {
  return database_.Read([&](Transaction& sql) {
    std::vector<v1::Token> tokens;
    for (Rows rows = sql.Query("SELECT token FROM tokens WHERE name > ? ORDER BY name LIMIT ?",
                               after_name, limit);
         rows.Next();) {
      tokens.push_back(rows.Parse<v1::Token>(0));
    }
    return tokens;
  });
}

absl::StatusOr<Tokens::Lookup> Tokens::Find(std::string_view secret) {
  const std::string hash = Sha256().Add(secret).Finish();
  return database_.Read([&](Transaction& sql) {
    return Lookup{.any_exists = sql.Execute("SELECT 1 FROM tokens LIMIT 1"),
                  .token = sql.Find<v1::Token>("SELECT token FROM tokens WHERE sha256 = ?", hash)};
  });
}

}  // namespace census
