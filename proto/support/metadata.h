// The keys of gRPC's metadata that both ends use.

#pragma once

namespace census {

inline constexpr const char* kAuthorizationKey = "authorization";
// A trailer, with the milliseconds to wait before trying again.
inline constexpr const char* kRetryDelayKey = "grpc-retry-pushback-ms";

}  // namespace census
