#pragma once

#include <string>

#include "server/api/handlers.h"
#include "server/metrics/metrics.h"
#include "server/web/http_server.h"

namespace census {

// The routes of docs/pages.md. Thread-safe.
class Site {
 public:
  Site(Handlers& handlers, Store& store, Scheduler& scheduler, Metrics& metrics)
      : handlers_(handlers), store_(store), scheduler_(scheduler), metrics_(metrics) {}

  WebResponse Respond(const WebRequest& request);

 private:
  using Reply = absl::StatusOr<WebResponse>;

  Reply Route(const WebRequest& request);
  Reply Index(const WebRequest& request);
  Reply Activity();
  Reply Scrape();
  Reply Census(const WebRequest& request, const std::string& name);
  Reply Member(const std::string& id);
  Reply Members(const WebRequest& request, const std::string& paper_id,
                const std::string& repository);
  Reply Diff(const WebRequest& request);
  Reply Corrections(const WebRequest& request);
  Reply Report(const WebRequest& request);

  Handlers& handlers_;
  Store& store_;
  Scheduler& scheduler_;
  Metrics& metrics_;
};

}  // namespace census
