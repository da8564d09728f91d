// RESOURCE_EXHAUSTED with the time after which to try again.

#pragma once

#include <absl/status/status.h>
#include <absl/strings/cord.h>
#include <absl/time/time.h>

namespace census {

inline constexpr std::string_view kRetryDelayPayload = "census/retry-delay";

inline absl::Status Overloaded(std::string_view message, absl::Duration retry_delay) {
  absl::Status status = absl::ResourceExhaustedError(message);
  status.SetPayload(kRetryDelayPayload, absl::Cord(absl::FormatDuration(retry_delay)));
  return status;
}

// A second, unless the status says otherwise.
inline absl::Duration RetryDelayOf(const absl::Status& status) {
  absl::Duration delay = absl::Seconds(1);
  if (const auto given = status.GetPayload(kRetryDelayPayload))
    absl::ParseDuration(std::string(*given), &delay);
  return delay;
}

}  // namespace census
