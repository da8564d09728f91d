// Reports and their decisions. A decision and its remedy are one transaction. Nothing here deletes
// a correction or changes one that has been decided.

#pragma once

#include <vector>

#include "census/v1/service.pb.h"
#include "server/store/database.h"
#include "server/store/membership.h"
#include "server/store/submissions.h"

namespace census {

// Requires valid requests, and returns the errors of their RPCs. Thread-safe.
class Corrections {
 public:
  Corrections(Database& database, Membership& membership, Submissions& submissions)
      : database_(database), membership_(membership), submissions_(submissions) {}

  absl::StatusOr<v1::Correction> Create(const std::string& submitter,
                                        const v1::CreateCorrectionRequest& request);

  // The caller is to queue the submissions that the decision names.
  absl::StatusOr<v1::Correction> Decide(const std::string& administrator,
                                        const v1::DecideCorrectionRequest& request);

  // Newest first. An empty `before_id` starts at the newest.
  absl::StatusOr<std::vector<v1::Correction>> List(const v1::ListCorrectionsRequest& query,
                                                   const std::string& before_id, int limit);

 private:
  void Apply(Transaction& sql, const std::string& member_id, v1::Decision& decision);

  Database& database_;
  Membership& membership_;
  Submissions& submissions_;
};

}  // namespace census
