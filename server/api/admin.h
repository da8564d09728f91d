#pragma once

#include "census/v1/admin.pb.h"
#include "server/api/api_call.h"
#include "server/scheduler/scheduler.h"
#include "server/store/store.h"

namespace census {

// The RPCs of admin.proto, free of gRPC, with the errors that it names. Each change is logged with
// who made it. Thread-safe.
class AdminHandlers {
 public:
  AdminHandlers(Store& store, Scheduler& scheduler) : store_(store), scheduler_(scheduler) {}

  absl::Status Handle(const v1::CreateTokenRequest&, v1::CreateTokenResponse&, ApiCall&);
  absl::Status Handle(const v1::RevokeTokenRequest&, v1::RevokeTokenResponse&, ApiCall&);
  absl::Status Handle(const v1::ConfirmTokensRequest&, v1::ConfirmTokensResponse&, ApiCall&);
  absl::Status Handle(const v1::ListTokensRequest&, v1::ListTokensResponse&);
  absl::Status Handle(const v1::BackupRequest&, Stream&);
  absl::Status Handle(const v1::RerunCensusRequest&, v1::RerunCensusResponse&, ApiCall&);
  absl::Status Handle(const v1::DeleteSubmissionRequest&, v1::DeleteSubmissionResponse&, ApiCall&);
  absl::Status Handle(const v1::CollectUploadsRequest&, v1::CollectUploadsResponse&, ApiCall&);

 private:
  Store& store_;
  Scheduler& scheduler_;
};

}  // namespace census
