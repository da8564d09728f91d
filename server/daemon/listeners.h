#pragma once

#include <memory>
#include <string>

#include "server/api/grpc_server.h"
#include "server/daemon/flags.h"
#include "server/web/site.h"

namespace census {

// The ports that the flags ask for, open until this is destroyed.
class Listeners {
 public:
  // Returns the error of the first that can't be opened, and then leaves none open.
  static absl::StatusOr<std::unique_ptr<Listeners>> Open(const Flags& flags, const Tls& tls,
                                                         Store& store, Scheduler& scheduler,
                                                         Metrics& metrics);

  Listeners(const Flags& flags, Store& store, Scheduler& scheduler, Metrics& metrics);

  // A line for each, such as "grpc 127.0.0.1:7410".
  std::string Addresses() const;

  // Turns health to NOT_SERVING. Calls are still answered.
  void AnnounceStop();

 private:
  Admission admission_;
  Handlers handlers_;
  AdminHandlers admin_;
  Site site_;
  std::unique_ptr<GrpcServer> grpc_;
  std::unique_ptr<HttpServer> http_;
  std::unique_ptr<GrpcServer> health_;
  std::unique_ptr<HttpServer> metrics_;
};

}  // namespace census
