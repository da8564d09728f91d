#pragma once

#include <string>

#include "server/access/admission.h"
#include "server/api/handlers.h"
#include "server/metrics/metrics.h"
#include "server/web/http_server.h"

namespace census {

// The routes of docs/reference/pages.md. Thread-safe.
class Site {
 public:
  // With `any_host`, a server without tokens also answers under names other than loopback's.
  Site(Admission& admission, Handlers& handlers, Store& store, Scheduler& scheduler,
       Metrics& metrics, bool any_host)
      : admission_(admission),
        handlers_(handlers),
        store_(store),
        scheduler_(scheduler),
        metrics_(metrics),
        any_host_(any_host) {}

  // A failure comes back as a page too, with its HTTP status.
  WebResponse Respond(const WebRequest& request);
  // It asks for no token, so it answers while the store is away.
  WebResponse RespondWithMetricsOnly(const WebRequest& request);

 private:
  using Reply = absl::StatusOr<WebResponse>;

  Reply Admit(const WebRequest& request);
  Reply Route(const WebRequest& request, ApiCall& call);
  Reply Index(const WebRequest& request);
  Reply Activity(const WebRequest& request);
  WebResponse Scrape();
  Reply Census(const WebRequest& request, const std::string& name);
  Reply Member(const WebRequest& request, const std::string& id);
  Reply Paper(const WebRequest& request, const std::string& id);
  Reply Repository(const WebRequest& request, const std::string& name);
  Reply Findings(const WebRequest& request);
  Reply Diff(const WebRequest& request, ApiCall& call);
  Reply Corrections(const WebRequest& request);
  Reply Report(const WebRequest& request, ApiCall& call);

  Admission& admission_;
  Handlers& handlers_;
  Store& store_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  const bool any_host_;
};

}  // namespace census
