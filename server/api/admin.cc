#include "server/api/admin.h"

#include <ranges>

#include <absl/time/clock.h>
#include <spdlog/spdlog.h>

#include "server/api/paging.h"
#include "server/api/validation.h"
#include "server/core/limits.h"
#include "server/core/status_macros.h"
#include "server/store/backup.h"

namespace census {

absl::Status AdminHandlers::Handle(const v1::CreateTokenRequest& request,
                                   v1::CreateTokenResponse& response, ApiCall& call) {
  RETURN_IF_ERROR(ValidateToken(request.token()));
  ASSIGN_OR_RETURN(response, store_.tokens().Create(request.token()));
  spdlog::info("caller={} made the token '{}' with {}", call.caller().name, response.token().name(),
               v1::Role_Name(response.token().role()));
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::RevokeTokenRequest& request,
                                   v1::RevokeTokenResponse& response, ApiCall& call) {
  ASSIGN_OR_RETURN(*response.mutable_token(), store_.tokens().Revoke(request.name()));
  spdlog::info("caller={} revoked the token '{}'", call.caller().name, request.name());
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::ConfirmTokensRequest& request,
                                   v1::ConfirmTokensResponse& response, ApiCall& call) {
  if (request.names().empty() && !request.all())
    return absl::InvalidArgumentError("name the tokens to confirm, or ask for all");
  ASSIGN_OR_RETURN(response, store_.tokens().Confirm(request));
  for (const v1::Token& token : response.tokens())
    spdlog::info("caller={} confirmed the token '{}'", call.caller().name, token.name());
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::ListTokensRequest& request,
                                   v1::ListTokensResponse& response) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  ASSIGN_OR_RETURN(auto tokens, store_.tokens().List(page.after[0], page.size + 1));
  response.set_next_page_token(
      FillPage(page, std::move(tokens), *response.mutable_tokens(), &v1::Token::name));
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::BackupRequest& /*request*/, Stream& stream) {
  if (store_.is_shared())
    return absl::FailedPreconditionError("the store is in PostgreSQL. Back it up with pg_dump");
  ASSIGN_OR_RETURN(std::ifstream copy, OpenBackup(store_.folder()));
  v1::BackupResponse chunk;
  for (std::string& data = *chunk.mutable_data(); !copy.eof();) {
    RETURN_IF_ERROR(stream.Interruption());
    data.resize(limits::kMiB);
    if (copy.read(data.data(), std::ssize(data)).bad())
      return absl::InternalError("cannot read the copy of the store");
    data.resize(copy.gcount());
    RETURN_IF_ERROR(stream.Write(chunk));
  }
  spdlog::info("caller={} took a backup", stream.caller().name);
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::RerunCensusRequest& request,
                                   v1::RerunCensusResponse& response, ApiCall& call) {
  ASSIGN_OR_RETURN(const auto ids,
                   store_.submissions().CreateReruns(request.name(), request.battery()));
  spdlog::info("caller={} reruns the census '{}'", call.caller().name, request.name());
  for (const std::string& id : ids) {
    RETURN_IF_ERROR(scheduler_.Enqueue(id));
    response.add_submission_ids(id);
  }
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::DeleteSubmissionRequest& request,
                                   v1::DeleteSubmissionResponse& /*response*/, ApiCall& call) {
  ASSIGN_OR_RETURN(const auto ids, store_.submissions().WithItsReruns(request.id()));
  // The original goes last, so that asking again finds whatever a failure has left.
  for (const std::string& id : ids | std::views::reverse) {
    RETURN_IF_ERROR(scheduler_.Cancel(id).status());
    RETURN_IF_ERROR(store_.submissions().Delete(id));
    spdlog::info("submission={} caller={} deleted", id, call.caller().name);
  }
  return absl::OkStatus();
}

absl::Status AdminHandlers::Handle(const v1::CollectUploadsRequest& request,
                                   v1::CollectUploadsResponse& response, ApiCall& call) {
  const absl::Duration age = request.has_min_age() ? absl::Seconds(request.min_age().seconds())
                                                   : scheduler_.options().upload_lifetime;
  if (age < absl::ZeroDuration()) return absl::InvalidArgumentError("the age is negative");
  ASSIGN_OR_RETURN(response, store_.unused_files().Collect(absl::Now() - age));
  spdlog::info("caller={} erased {} unused files", call.caller().name, response.file_count());
  return absl::OkStatus();
}

}  // namespace census
