#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "server/access/admission.h"
#include "server/access/tls.h"
#include "server/api/admin.h"
#include "server/api/handlers.h"
#include "server/metrics/metrics.h"

namespace census {

// Serves the handlers over gRPC, with health and reflection, until it is destroyed.
class GrpcServer {
 public:
  struct Options {
    // HOST:PORT, where port 0 picks a free one, or unix:PATH.
    std::string address;
    Tls tls;
    // For a caller to send or take one message.
    absl::Duration stall_timeout;
  };

  // Both return once the port is open, or FAILED_PRECONDITION if it can't be.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(const Options& options,
                                                           Admission& admission, Handlers& handlers,
                                                           AdminHandlers& admin, Metrics& metrics);
  // For probes that can't speak TLS. It has no handlers.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> StartHealthOnly(const std::string& address);
  virtual ~GrpcServer() = default;

  // With the actual port.
  virtual std::string address() const = 0;

  // Turns health to NOT_SERVING. Calls are still answered.
  virtual void AnnounceStop() = 0;
};

}  // namespace census
