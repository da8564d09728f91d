#pragma once

#include <absl/status/status.h>

#include "census/v1/service.pb.h"
#include "server/api/api_call.h"
#include "server/scheduler/scheduler.h"
#include "server/store/store.h"

namespace census {

// The RPCs of service.proto, free of gRPC. The caller has the role that grpc_server.cc lists. Each
// fills in the response, or returns an error that the proto names. Thread-safe.
class Handlers {
 public:
  Handlers(Store& store, Scheduler& scheduler) : store_(store), scheduler_(scheduler) {}

  absl::Status Handle(const v1::FindMissingFilesRequest&, v1::FindMissingFilesResponse&, ApiCall&);
  absl::Status Handle(const v1::SubmitRequest&, v1::SubmitResponse&, ApiCall&);
  absl::Status Handle(const v1::GetSubmissionRequest&, v1::GetSubmissionResponse&);
  absl::Status Handle(const v1::ListSubmissionsRequest&, v1::ListSubmissionsResponse&, ApiCall&);
  absl::Status Handle(const v1::ListRepositoriesRequest&, v1::ListRepositoriesResponse&, ApiCall&);
  absl::Status Handle(const v1::CancelSubmissionRequest&, v1::CancelSubmissionResponse&, ApiCall&);
  absl::Status Handle(const v1::GetCensusRequest&, v1::GetCensusResponse&);
  absl::Status Handle(const v1::GetClusterRequest&, v1::GetClusterResponse&);
  absl::Status Handle(const v1::GetMemberRequest&, v1::GetMemberResponse&);
  absl::Status Handle(const v1::ListCensusesRequest&, v1::ListCensusesResponse&);
  absl::Status Handle(const v1::ListMembersRequest&, v1::ListMembersResponse&);
  absl::Status Handle(const v1::GetServerInfoRequest&, v1::GetServerInfoResponse&, ApiCall&);
  absl::Status Handle(const v1::ImportPapersRequest&, v1::ImportPapersResponse&);
  absl::Status Handle(const v1::CreateCorrectionRequest&, v1::CreateCorrectionResponse&, ApiCall&);
  absl::Status Handle(const v1::ListCorrectionsRequest&, v1::ListCorrectionsResponse&);

  // These wait for a worker.
  absl::Status Handle(const v1::DiffRequest&, v1::DiffResponse&, ApiCall&);
  absl::Status Handle(const v1::MakeRecordRequest&, v1::MakeRecordResponse&, ApiCall&);
  absl::Status Handle(const v1::FindImplementationsRequest&, v1::FindImplementationsResponse&,
                      ApiCall&);
  absl::Status Handle(const v1::MatchRequest&, v1::MatchResponse&, ApiCall&);
  absl::Status Handle(const v1::DecideCorrectionRequest&, v1::DecideCorrectionResponse&, ApiCall&);

  absl::Status Upload(Stream& stream);
  absl::Status Handle(const v1::WatchSubmissionRequest&, Stream&);
  absl::Status Handle(const v1::WatchCensusRequest&, Stream&);

 private:
  absl::StatusOr<wire::Candidate> Resolve(const v1::DiffSide& side, wire::AwaitedRequest& awaited);
  wire::AwaitedRequest NewAwaitedRequest(const google::protobuf::Duration& timeout,
                                         const Caller& caller) const;
  absl::Status FindMatches(v1::MatchResponse& response);
  // Returns FAILED_PRECONDITION, with the cause, if the rerun's result would be a failure.
  absl::Status Rehearse(const std::string& submitter, const v1::SubmitRequest& rerun,
                        ApiCall& call);
  // Writes a topic's events after the request's cursor, until there are no more and `has_ended` had
  // said so.
  template <typename Event, typename Request>
  absl::Status Forward(const std::string& topic, const Request& request,
                       absl::FunctionRef<absl::StatusOr<bool>()> has_ended, Stream& stream);

  Store& store_;
  Scheduler& scheduler_;
};

}  // namespace census
