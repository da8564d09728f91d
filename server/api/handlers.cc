#include "server/api/handlers.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/api/paging.h"
#include "server/api/validation.h"
#include "server/core/battery.h"
#include "server/core/limits.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// How soon an idle stream notices that its caller has gone or the server is stopping.
constexpr absl::Duration kPatience = absl::Milliseconds(200);

}  // namespace

absl::Status Handlers::Handle(const v1::FindMissingFilesRequest& request,
                              v1::FindMissingFilesResponse& response) {
  const std::vector<std::string> asked(request.sha256s().begin(), request.sha256s().end());
  for (const std::string& sha256 : asked) RETURN_IF_ERROR(ValidateSha256(sha256));
  ASSIGN_OR_RETURN(const auto missing, store_.files().Missing(asked));
  response.mutable_sha256s()->Add(missing.begin(), missing.end());
  return absl::OkStatus();
}

absl::Status Handlers::Upload(const std::function<bool(v1::UploadFilesRequest&)>& read,
                              v1::UploadFilesResponse& response) {
  Files::Upload upload(store_.files());
  for (v1::UploadFilesRequest chunk; read(chunk);) {
    RETURN_IF_ERROR(ValidateSha256(chunk.sha256()));
    RETURN_IF_ERROR(upload.Add(chunk.sha256(), std::move(*chunk.mutable_data()), chunk.last()));
  }
  ASSIGN_OR_RETURN(const int count, upload.Finish());
  response.set_file_count(count);
  return absl::OkStatus();
}

absl::Status Handlers::CheckUploaded(const v1::Repository& repository) {
  std::vector<std::string> hashes;
  for (const v1::File& file : repository.files()) hashes.push_back(file.sha256());
  ASSIGN_OR_RETURN(const auto missing, store_.files().Missing(hashes));
  if (missing.empty()) return absl::OkStatus();
  const auto file = std::ranges::find(repository.files(), missing.front(), &v1::File::sha256);
  return absl::FailedPreconditionError(
      absl::StrCat(file->path(), " (", file->sha256(), ") has not been uploaded"));
}

absl::Status Handlers::Handle(const v1::SubmitRequest& request, v1::SubmitResponse& response) {
  RETURN_IF_ERROR(ValidateSubmit(request));
  for (const auto& repository : request.repositories()) RETURN_IF_ERROR(CheckUploaded(repository));
  ASSIGN_OR_RETURN(*response.mutable_submission(), scheduler_.Submit(request));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetSubmissionRequest& request,
                              v1::GetSubmissionResponse& response) {
  ASSIGN_OR_RETURN(*response.mutable_submission(), store_.submissions().Get(request.id()));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::CancelSubmissionRequest& request,
                              v1::CancelSubmissionResponse& response) {
  ASSIGN_OR_RETURN(*response.mutable_submission(), scheduler_.Cancel(request.id()));
  return absl::OkStatus();
}

template <typename Event>
absl::StatusOr<bool> Handlers::Forward(const std::string& topic, int64_t& cursor,
                                       absl::Duration patience, const Stream<Event>& stream) {
  RETURN_IF_ERROR(stream.interrupted());
  ASSIGN_OR_RETURN(const auto events, store_.events().After(topic, cursor, patience));
  for (const Events::Event& stored : events) {
    Event event;
    if (!event.ParseFromString(stored.message)) return absl::InternalError("a damaged event");
    cursor = stored.cursor;
    event.set_cursor(FormatCursor(cursor));
    if (!stream.write(event)) return absl::CancelledError("the caller has gone");
  }
  return !events.empty();
}

absl::Status Handlers::Watch(const v1::WatchSubmissionRequest& request,
                             const Stream<v1::WatchSubmissionResponse>& stream) {
  ASSIGN_OR_RETURN(int64_t cursor, ParseCursor(request.cursor()));
  while (true) {
    // Read first: once it has ended, all its events are in the log.
    ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(request.id()));
    const bool ended = HasEnded(submission);
    ASSIGN_OR_RETURN(const bool any, Forward(Events::SubmissionTopic(request.id()), cursor,
                                             ended ? absl::ZeroDuration() : kPatience, stream));
    if (ended && !any) return absl::OkStatus();
  }
}

absl::Status Handlers::Watch(const v1::WatchCensusRequest& request,
                             const Stream<v1::WatchCensusResponse>& stream) {
  if (request.name().empty()) return absl::InvalidArgumentError("the name is empty");
  ASSIGN_OR_RETURN(int64_t cursor, ParseCursor(request.cursor()));
  while (true) {
    RETURN_IF_ERROR(
        Forward(Events::CensusTopic(request.name()), cursor, kPatience, stream).status());
  }
}

absl::Status Handlers::Handle(const v1::GetCensusRequest& request,
                              v1::GetCensusResponse& response) {
  ASSIGN_OR_RETURN(Censuses::Snapshot snapshot,
                   store_.censuses().Get(request.name(), request.battery()));
  *response.mutable_census() = std::move(snapshot.census);
  response.set_cursor(FormatCursor(snapshot.cursor));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetClusterRequest& request,
                              v1::GetClusterResponse& response) {
  ASSIGN_OR_RETURN(*response.mutable_cluster(), store_.censuses().GetCluster(request.id()));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetMemberRequest& request,
                              v1::GetMemberResponse& response) {
  ASSIGN_OR_RETURN(const wire::Result result, store_.censuses().GetMember(request.id()));
  *response.mutable_member() = result.member();
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListCensusesRequest& request,
                              v1::ListCensusesResponse& response) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 2));
  ASSIGN_OR_RETURN(auto entries,
                   store_.censuses().List(page.after[0], page.after[1], page.size + 1));
  if (std::ssize(entries) > page.size) {
    entries.pop_back();
    response.set_next_page_token(PageToken({entries.back().name(), entries.back().battery()}));
  }
  response.mutable_censuses()->Add(entries.begin(), entries.end());
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListMembersRequest& request,
                              v1::ListMembersResponse& response) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  ASSIGN_OR_RETURN(auto members, store_.censuses().ListMembers(request.census(), request.battery(),
                                                               page.after[0], page.size + 1));
  if (std::ssize(members) > page.size) {
    members.pop_back();
    response.set_next_page_token(PageToken({members.back().id()}));
  }
  response.mutable_members()->Add(members.begin(), members.end());
  return absl::OkStatus();
}

absl::StatusOr<DiffSide> Handlers::Resolve(const v1::DiffSide& side) {
  if (side.has_repository()) {
    RETURN_IF_ERROR(CheckUploaded(side.repository()));
    return DiffSide{.repository = side.repository()};
  }
  ASSIGN_OR_RETURN(const wire::Result result, store_.censuses().GetMember(side.member_id()));
  ASSIGN_OR_RETURN(wire::Job job, store_.censuses().GetJob(side.member_id()));
  return DiffSide{.job = std::move(job), .arguments = result.member().arguments()};
}

absl::Status Handlers::Diff(const v1::DiffRequest& request,
                            const std::function<absl::Status()>& interrupted,
                            v1::DiffResponse& response) {
  RETURN_IF_ERROR(ValidateDiff(request));
  ASSIGN_OR_RETURN(DiffSide a, Resolve(request.a()));
  ASSIGN_OR_RETURN(DiffSide b, Resolve(request.b()));
  google::protobuf::Duration timeout = request.timeout();
  if (!request.has_timeout())
    timeout.set_seconds(absl::ToInt64Seconds(scheduler_.options().default_timeout));
  ASSIGN_OR_RETURN(*response.mutable_diff(),
                   scheduler_.Diff(std::move(a), std::move(b), timeout, interrupted));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetServerInfoRequest& /*request*/,
                              v1::GetServerInfoResponse& response) {
  const Scheduler::Options& options = scheduler_.options();
  response.set_version(CENSUS_VERSION);
  response.set_battery(battery::Id());
  *response.add_profiles() = scheduler_.hello().profile();
  response.set_worker_count(options.workers);
  *response.mutable_sandbox() = scheduler_.hello().sandbox();
  response.mutable_default_timeout()->set_seconds(absl::ToInt64Seconds(options.default_timeout));
  response.mutable_max_timeout()->set_seconds(absl::ToInt64Seconds(kMaxTimeout));
  response.set_job_memory_mib(static_cast<int>(options.examiner.job_memory_bytes / limits::kMiB));
  return absl::OkStatus();
}

}  // namespace census
