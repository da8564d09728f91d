// Reports and their decisions. A decision and its remedy are one transaction. Nothing here deletes
// a correction or changes one that has been decided.

#pragma once

#include <map>
#include <vector>

#include "census/v1/service.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Requires valid requests, and returns the errors of their RPCs. Thread-safe.
class Corrections {
 public:
  // By submitter, since only a source's own can supersede it.
  using Reruns = std::multimap<std::string, v1::SubmitRequest>;

  explicit Corrections(Database& database) : database_(database) {}

  absl::StatusOr<v1::Correction> Create(const std::string& submitter,
                                        const v1::CreateCorrectionRequest& request);

  // What Decide would submit.
  absl::StatusOr<Reruns> RerunsFor(const v1::DecideCorrectionRequest& request);
  // The caller is to queue the submissions that the decision names.
  absl::StatusOr<v1::Correction> Decide(const std::string& administrator,
                                        const v1::DecideCorrectionRequest& request);

  // Newest first. An empty `before_id` starts at the newest.
  absl::StatusOr<std::vector<v1::Correction>> List(const v1::ListCorrectionsRequest& query,
                                                   const std::string& before_id, int limit);

 private:
  Database& database_;
};

}  // namespace census
