#pragma once

#include "census/v1/admin.pb.h"
#include "server/api/call.h"
#include "server/scheduler/scheduler.h"
#include "server/store/store.h"

namespace census {

// The RPCs of admin.proto, free of gRPC. Each change is logged with who made it. Thread-safe.
class AdminHandlers {
 public:
  AdminHandlers(Store& store, Scheduler& scheduler) : store_(store), scheduler_(scheduler) {}

  absl::Status Handle(const v1::CreateTokenRequest&, v1::CreateTokenResponse&, Call&);
  absl::Status Handle(const v1::RevokeTokenRequest&, v1::RevokeTokenResponse&, Call&);
  absl::Status Handle(const v1::ListTokensRequest&, v1::ListTokensResponse&);
  absl::Status Handle(const v1::BackupRequest&, Stream&);
  absl::Status Handle(const v1::RerunCensusRequest&, v1::RerunCensusResponse&, Call&);
  absl::Status Handle(const v1::DeleteSubmissionRequest&, v1::DeleteSubmissionResponse&, Call&);
  absl::Status Handle(const v1::CollectUploadsRequest&, v1::CollectUploadsResponse&, Call&);

 private:
  Store& store_;
  Scheduler& scheduler_;
};

}  // namespace census
