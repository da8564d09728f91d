// The store can't be reached. That is waited out, and counts against no task.

#pragma once

#include <absl/status/status.h>
#include <absl/strings/cord.h>

namespace census {

inline constexpr std::string_view kOutagePayload = "census/outage";

inline absl::Status Outage(std::string_view message = "the server can't reach its store",
                           absl::StatusCode code = absl::StatusCode::kUnavailable) {
  absl::Status status(code, message);
  status.SetPayload(kOutagePayload, absl::Cord());
  return status;
}

inline bool IsOutage(const absl::Status& status) {
  return status.GetPayload(kOutagePayload).has_value();
}

}  // namespace census
