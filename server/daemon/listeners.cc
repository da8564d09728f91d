#include "server/daemon/listeners.h"

#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"

namespace census {

Listeners::Listeners(const Flags& flags, Store& store, Scheduler& scheduler, Metrics& metrics)
    : admission_(flags.admission, store.tokens()),
      handlers_(store, scheduler),
      admin_(store, scheduler),
      site_(admission_, handlers_, store, scheduler, metrics, /*any_host=*/flags.insecure) {}

absl::StatusOr<std::unique_ptr<Listeners>> Listeners::Open(const Flags& flags, const Tls& tls,
                                                           Store& store, Scheduler& scheduler,
                                                           Metrics& metrics) {
  auto all = std::make_unique<Listeners>(flags, store, scheduler, metrics);
  if (flags.mode != Duty::kWorker) {
    const GrpcServer::Options options = {
        .address = flags.listen, .tls = tls, .stall_timeout = flags.stall_timeout};
    ASSIGN_OR_RETURN(all->grpc_, GrpcServer::Start(options, all->admission_, all->handlers_,
                                                   all->admin_, metrics));
  }
  if (!flags.http.empty()) {
    ASSIGN_OR_RETURN(all->http_, HttpServer::Start(flags.http, tls,
                                                   std::bind_front(&Site::Respond, &all->site_)));
  }
  if (!flags.metrics.empty()) {
    const auto respond = std::bind_front(&Site::RespondWithMetricsOnly, &all->site_);
    ASSIGN_OR_RETURN(all->metrics_, HttpServer::Start(flags.metrics, Tls(), respond));
  }
  // Last, since it says that the others are open.
  if (!flags.health.empty()) {
    ASSIGN_OR_RETURN(all->health_, GrpcServer::StartHealthOnly(flags.health));
  }
  return all;
}

std::string Listeners::Addresses() const {
  const auto line = [](std::string_view name, const auto& server) {
    return server ? absl::StrCat(name, " ", server->address(), "\n") : "";
  };
  return line("grpc", grpc_) + line("http", http_) + line("health", health_) +
         line("metrics", metrics_);
}

void Listeners::AnnounceStop() {
  if (grpc_) grpc_->AnnounceStop();
  if (health_) health_->AnnounceStop();
}

}  // namespace census
