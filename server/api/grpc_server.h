#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "server/api/handlers.h"
#include "server/metrics/metrics.h"

namespace census {

// Serves the handlers over gRPC, with health and reflection, until it is destroyed.
class GrpcServer {
 public:
  // `address` is HOST:PORT, where port 0 picks a free one, or unix:PATH.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const std::string& address,
                                                           Handlers& handlers, Metrics& metrics);
  virtual ~GrpcServer() = default;

  // With the actual port.
  virtual const std::string& address() const = 0;
};

}  // namespace census
