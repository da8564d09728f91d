#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "census/v1/service.pb.h"

namespace census {

inline constexpr absl::Duration kMaxTimeout = absl::Hours(1);

// Each returns INVALID_ARGUMENT with a message that names the field.
absl::Status ValidateName(std::string_view field, std::string_view name);
absl::Status ValidateToken(const v1::Token& token);
absl::Status ValidateSha256(std::string_view sha256);
absl::Status ValidateDiff(const v1::DiffRequest& request);
absl::Status ValidateMakeRecord(const v1::MakeRecordRequest& request);
absl::Status ValidateMatch(const v1::MatchRequest& request);
absl::Status ValidateImport(const v1::ImportPapersRequest& request);
absl::Status ValidateCorrection(const v1::CreateCorrectionRequest& request);
absl::Status ValidateDecision(const v1::DecideCorrectionRequest& request);
absl::Status ValidateSubmit(const v1::SubmitRequest& request);

}  // namespace census
