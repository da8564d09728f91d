// The commands for whoever runs a server: tokens, backups, and the upkeep of the store.

#include <iostream>

#include <absl/strings/str_cat.h>

#include "client/cli/commands.h"
#include "client/errors.h"
#include "client/project/text_file.h"
#include "client/report/member_report.h"
#include "client/rpc/session.h"
#include "proto/support/phrases.h"
#include "proto/support/words.h"

namespace census::client {
namespace {

namespace fs = std::filesystem;

std::string TokenLine(const v1::Token& token) {
  std::string line = absl::StrCat(Printable(token.name()), ": ", Spoken(token.role()), ", made on ",
                                  Date(token.create_time()));
  if (token.requests_per_minute() > 0)
    absl::StrAppend(&line, ", ", Count(token.requests_per_minute(), "request"), " a minute");
  if (token.max_queued_jobs() > 0)
    absl::StrAppend(&line, ", ", Count(token.max_queued_jobs(), "queued job"));
  if (token.max_stored_mib() > 0)
    absl::StrAppend(&line, ", ", token.max_stored_mib(), " MiB of files");
  if (token.unconfirmed()) absl::StrAppend(&line, ", restored and not yet confirmed");
  if (token.has_revoke_time()) absl::StrAppend(&line, ", revoked on ", Date(token.revoke_time()));
  return line + '\n';
}

// Opening a folder creates a store, and a slip of the pen would then look like an empty one.
void RequireFolder(const Options& options) {
  if (options.server.empty() && options.data && !options.data->empty() &&
      !fs::is_directory(*options.data))
    throw BadInput("there is no data folder " + options.data->string());
}

std::string PlaceOfStore(const Options& options) {
  if (!options.server.empty()) return "the server at " + options.server;
  if (!options.store.empty()) return "the PostgreSQL store";
  return options.data && !options.data->empty() ? "the store in " + options.data->string()
                                                : "the store of `census serve`";
}

}  // namespace

void CreateToken(const Options& options, const v1::Token& token) {
  v1::CreateTokenRequest request;
  *request.mutable_token() = token;
  const auto created =
      Session(options, Session::Retries::kNone).connection().Call<v1::CreateTokenResponse>(request);
  std::cout << (options.format == Format::kJson ? JsonText(created) : created.secret() + '\n');
  Warn(absl::StrCat("keep this secret, which can't be shown again. From now on, callers of ",
                    PlaceOfStore(options), " need a token"));
}

void RevokeToken(const Options& options, const std::string& name) {
  RequireFolder(options);
  v1::RevokeTokenRequest request;
  request.set_name(name);
  const v1::Token token =
      Session(options).connection().Call<v1::RevokeTokenResponse>(request).token();
  std::cout << (options.format == Format::kJson ? JsonText(token) : TokenLine(token));
}

void ConfirmTokens(const Options& options, const std::vector<std::string>& names, bool all) {
  RequireFolder(options);
  v1::ConfirmTokensRequest request;
  request.mutable_names()->Add(names.begin(), names.end());
  request.set_all(all);
  const auto confirmed = Session(options).connection().Call<v1::ConfirmTokensResponse>(request);
  if (confirmed.tokens().empty()) Warn("no such token was waiting");
  for (const v1::Token& token : confirmed.tokens()) std::cout << TokenLine(token);
}

void ListTokens(const Options& options) {
  RequireFolder(options);
  const auto list =
      Session(options).connection().CallForAll<v1::ListTokensResponse>(v1::ListTokensRequest());
  if (options.format == Format::kJson) {
    std::cout << JsonText(list);
    return;
  }
  if (list.tokens().empty())
    std::cout << "There is no token, so " << PlaceOfStore(options)
              << " is open only to the user who runs it.\n";
  for (const v1::Token& token : list.tokens()) std::cout << TokenLine(token);
}

void Backup(const Options& options, const fs::path& file) {
  RequireFolder(options);
  if (fs::exists(file)) throw BadInput(file.string() + " exists. Give the backup a new name");
  std::optional<Draft> draft;
  Session(options).connection().Backup(
      [&] { draft.emplace(file, fs::perms::owner_read | fs::perms::owner_write); },
      [&](std::string_view data) { draft->Append(data); });
  if (draft) draft->Publish();
  std::cout << "Wrote " << fs::file_size(file) << " bytes of " << PlaceOfStore(options) << " to "
            << Printable(file.string()) << ".\n";
}

void Restore(const Options& options, const fs::path& file) {
  std::vector<std::string> flags = {"--restore", fs::absolute(file)};
  if (options.data) flags.insert(flags.end(), {"--data", *options.data});
  BecomeServer(std::move(flags));
}

void CopyStore(const Options& options) {
  std::vector<std::string> flags = {"--copy"};
  if (options.data) flags.insert(flags.end(), {"--data", *options.data});
  if (!options.store.empty()) flags.insert(flags.end(), {"--store", options.store});
  BecomeServer(std::move(flags));
}

void Rerun(const Options& options, const v1::RerunCensusRequest& request, bool detach) {
  const auto made =
      Session(options, Session::Retries::kNone).connection().Call<v1::RerunCensusResponse>(request);
  if (made.submission_ids().empty())
    Warn("it has no current source, or each has a newer submission");
  Session session(options);
  for (const std::string& id : made.submission_ids()) {
    if (detach) {
      std::cout << id << '\n';
    } else {
      session.Await(id, [](const v1::Member& member) {
        std::cout << ResultLine(member) + '\n' << std::flush;
      });
    }
  }
}

void DeleteSubmission(const Options& options, const std::string& id) {
  v1::DeleteSubmissionRequest request;
  request.set_id(id);
  Session(options, Session::Retries::kNone)
      .connection()
      .Call<v1::DeleteSubmissionResponse>(request);
  std::cout << "Deleted submission " << id << ".\n";
}

void CollectUploads(const Options& options, const v1::CollectUploadsRequest& request) {
  const auto collected = Session(options).connection().Call<v1::CollectUploadsResponse>(request);
  std::cout << (options.format == Format::kJson
                    ? JsonText(collected)
                    : absl::StrCat("Erased ", Count(collected.file_count(), "file"), ", and freed ",
                                   collected.freed_bytes(), " bytes.\n"));
}

}  // namespace census::client
