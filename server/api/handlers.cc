#include "server/api/handlers.h"

#include <algorithm>

#include "server/api/paging.h"
#include "server/api/validation.h"
#include "server/core/battery.h"
#include "server/core/catalogue.h"
#include "server/core/clusters.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

// Just under the longest wait for an event, so that each such wait ends in one.
constexpr absl::Duration kHeartbeatInterval = absl::Seconds(4);

std::vector<const char*> GuaranteesOf(v1::Isolation isolation) {
  // No replica has workers.
  if (isolation == v1::ISOLATION_UNSPECIFIED) return {};
  const char* always = "Every scan and every fit has a sandboxed process of its own.";
  if (isolation == v1::ISOLATION_FORK) {
    return {always, "So has every run. No job can see or affect another."};
  }
  const char* restored =
      "Between runs its settings are restored and its scratch folder is emptied. It is replaced "
      "after a run that patches a library or leaves a thread.";
  return {always, "One submitter's runs share a sandboxed process. Two submitters' never do.",
          restored, "A run that fails there is tried again in a fresh process.",
          "Code that sets out to can still see or affect the same submitter's other runs."};
}

}  // namespace

absl::Status Handlers::Handle(const v1::FindMissingFilesRequest& request,
                              v1::FindMissingFilesResponse& response, ApiCall& call) {
  std::set<std::string> asked(request.sha256s().begin(), request.sha256s().end());
  for (const std::string& sha256 : asked) RETURN_IF_ERROR(ValidateSha256(sha256));
  // The caller must have time to use what it is told is there.
  const absl::Time fresh_since =
      std::max(absl::UnixEpoch(), absl::Now() - scheduler_.options().upload_lifetime / 2);
  ASSIGN_OR_RETURN(const auto missing,
                   store_.files().Missing(call.caller().name, std::move(asked), fresh_since));
  response.mutable_sha256s()->Add(missing.begin(), missing.end());
  return absl::OkStatus();
}

absl::Status Handlers::Upload(Stream& stream) {
  Files::Upload::Options options{.submitter = stream.caller().name};
  if (const auto& quota = stream.caller().quota)
    options.quota_bytes = quota->max_stored_mib * static_cast<int64_t>(limits::kMiB);
  Files::Upload upload(store_.files(), std::move(options));
  while (true) {
    v1::UploadFilesRequest chunk;
    ASSIGN_OR_RETURN(const bool more, stream.Read(chunk));
    RETURN_IF_ERROR(stream.Interruption());
    if (!more) break;
    RETURN_IF_ERROR(ValidateSha256(chunk.sha256()));
    RETURN_IF_ERROR(upload.Add(chunk.sha256(), chunk.data(), chunk.last(), chunk.size()));
  }
  ASSIGN_OR_RETURN(const int count, upload.Finish());
  v1::UploadFilesResponse response;
  response.set_file_count(count);
  return stream.Write(response);
}

absl::Status Handlers::Handle(const v1::SubmitRequest& request, v1::SubmitResponse& response,
                              ApiCall& call) {
  RETURN_IF_ERROR(ValidateSubmit(request));
  Scheduler::Submitter submitter{.name = call.caller().name};
  if (const auto& quota = call.caller().quota) submitter.max_queued_jobs = quota->max_queued_jobs;
  ASSIGN_OR_RETURN(*response.mutable_submission(), scheduler_.Submit(submitter, request));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetSubmissionRequest& request,
                              v1::GetSubmissionResponse& response) {
  ASSIGN_OR_RETURN(*response.mutable_submission(), store_.submissions().Get(request.id()));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListSubmissionsRequest& request,
                              v1::ListSubmissionsResponse& response, ApiCall& call) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  ASSIGN_OR_RETURN(auto own, store_.submissions().List(call.caller().name, request.unfinished(),
                                                       page.after[0], page.size + 1));
  response.set_next_page_token(
      FillPage(page, std::move(own), *response.mutable_submissions(), &v1::Submission::id));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListRepositoriesRequest& request,
                              v1::ListRepositoriesResponse& response, ApiCall& call) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  ASSIGN_OR_RETURN(auto own, store_.repositories().List(call.caller().name, request, page.after[0],
                                                        page.size + 1));
  response.set_next_page_token(
      FillPage(page, std::move(own), *response.mutable_repositories(), &v1::RepositoryEntry::name));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::CancelSubmissionRequest& request,
                              v1::CancelSubmissionResponse& response, ApiCall& call) {
  ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(request.id()));
  if (submission.submitter() != call.caller().name && call.caller().role != v1::ROLE_ADMIN)
    return absl::PermissionDeniedError(
        "only its submitter or an administrator may cancel a submission");
  ASSIGN_OR_RETURN(*response.mutable_submission(), scheduler_.Cancel(request.id()));
  return absl::OkStatus();
}

template <typename Event, typename Request>
absl::Status Handlers::Forward(const std::string& topic, const Request& request,
                               absl::FunctionRef<absl::StatusOr<bool>()> has_ended,
                               Stream& stream) {
  ASSIGN_OR_RETURN(int64_t cursor, ParseCursor(request.cursor()));
  absl::Time last_write = absl::Now();
  const auto interrupted = [&] { return stream.Interruption(); };
  while (true) {
    RETURN_IF_ERROR(interrupted());
    const Notifier::Mark mark = store_.notifier().Listen(topic);
    // Ask first: once it has ended, all its events are in the log.
    ASSIGN_OR_RETURN(const bool ended, has_ended());
    ASSIGN_OR_RETURN(const auto events, store_.events().After(topic, cursor));
    for (const Events::Event& stored : events) {
      Event event;
      if (!event.ParseFromString(stored.message)) return absl::InternalError("a damaged event");
      cursor = stored.cursor;
      event.set_cursor(FormatCursor(cursor));
      RETURN_IF_ERROR(stream.Write(event));
      last_write = absl::Now();
    }
    if (!events.empty()) continue;
    if (ended) return absl::OkStatus();
    if (request.heartbeats() && absl::Now() - last_write >= kHeartbeatInterval) {
      Event heartbeat;
      heartbeat.set_cursor(FormatCursor(cursor));
      RETURN_IF_ERROR(stream.Write(heartbeat));
      last_write = absl::Now();
    }
    RETURN_IF_ERROR(store_.notifier().AwaitFor(mark, interrupted));
  }
}

absl::Status Handlers::Handle(const v1::WatchSubmissionRequest& request, Stream& stream) {
  const auto has_ended = [&]() -> absl::StatusOr<bool> {
    ASSIGN_OR_RETURN(const v1::Submission submission, store_.submissions().Get(request.id()));
    return HasEnded(submission);
  };
  return Forward<v1::WatchSubmissionResponse>(Events::SubmissionTopic(request.id()), request,
                                              has_ended, stream);
}

absl::Status Handlers::Handle(const v1::WatchCensusRequest& request, Stream& stream) {
  RETURN_IF_ERROR(ValidateName("the name", request.name()));
  return Forward<v1::WatchCensusResponse>(
      Events::CensusTopic(request.name()), request, []() -> absl::StatusOr<bool> { return false; },
      stream);
}

absl::Status Handlers::Handle(const v1::GetCensusRequest& request,
                              v1::GetCensusResponse& response) {
  ASSIGN_OR_RETURN(const Censuses::Snapshot snapshot,
                   store_.censuses().Get(request.name(), request.battery()));
  response.set_cursor(FormatCursor(snapshot.cursor));
  if (request.page_size() == 0 && request.page_token().empty()) {
    *response.mutable_census() = *snapshot.census;
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  std::string last_id;
  *response.mutable_census() = PageOfCensus(*snapshot.census, page.after[0], page.size, last_id);
  if (!last_id.empty()) response.set_next_page_token(PageToken({last_id}));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetClusterRequest& request,
                              v1::GetClusterResponse& response) {
  ASSIGN_OR_RETURN(*response.mutable_cluster(), store_.censuses().GetCluster(request.id()));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetMemberRequest& request,
                              v1::GetMemberResponse& response) {
  ASSIGN_OR_RETURN(response, store_.censuses().Describe(request.id(), /*copy_id=*/""));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListCensusesRequest& request,
                              v1::ListCensusesResponse& response) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 2));
  ASSIGN_OR_RETURN(auto entries, store_.censuses().List(request.query(), page.after[0],
                                                        page.after[1], page.size + 1));
  response.set_next_page_token(FillPage(page, std::move(entries), *response.mutable_censuses(),
                                        &v1::CensusEntry::name, &v1::CensusEntry::battery));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListMembersRequest& request,
                              v1::ListMembersResponse& response) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  ASSIGN_OR_RETURN(auto members,
                   store_.censuses().ListMembers(request, page.after[0], page.size + 1));
  response.set_next_page_token(
      FillPage(page, std::move(members), *response.mutable_members(), &v1::Member::id));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ImportPapersRequest& request,
                              v1::ImportPapersResponse& /*response*/) {
  RETURN_IF_ERROR(ValidateImport(request));
  return request.validate_only() ? absl::OkStatus() : store_.papers().Import(request);
}

absl::Status Handlers::Handle(const v1::CreateCorrectionRequest& request,
                              v1::CreateCorrectionResponse& response, ApiCall& call) {
  RETURN_IF_ERROR(ValidateCorrection(request));
  ASSIGN_OR_RETURN(*response.mutable_correction(),
                   store_.corrections().Create(call.caller().name, request));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::ListCorrectionsRequest& request,
                              v1::ListCorrectionsResponse& response) {
  ASSIGN_OR_RETURN(const Page page, ParsePage(request.page_size(), request.page_token(), 1));
  ASSIGN_OR_RETURN(auto corrections,
                   store_.corrections().List(request, page.after[0], page.size + 1));
  response.set_next_page_token(
      FillPage(page, std::move(corrections), *response.mutable_corrections(), &v1::Correction::id));
  return absl::OkStatus();
}

absl::Status Handlers::Handle(const v1::GetServerInfoRequest& /*request*/,
                              v1::GetServerInfoResponse& response, ApiCall& call) {
  ASSIGN_OR_RETURN(response, scheduler_.DescribeWorkers());
  response.set_caller(call.caller().name);
  response.set_caller_role(call.caller().role);
  response.set_version(CENSUS_VERSION);
  response.set_battery(battery::Id());

  response.mutable_max_timeout()->set_seconds(absl::ToInt64Seconds(kMaxTimeout));

  for (const Reference& reference : References()) response.add_references(reference.name);
  for (const char* guarantee : GuaranteesOf(response.isolation()))
    response.add_guarantees(guarantee);
  return absl::OkStatus();
}

}  // namespace census
