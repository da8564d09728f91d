// The server's side of one sandboxed child: it sends the request, serves the job's own files, keeps
// the start of its log, and ends it.

#pragma once

#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "server/core/messages.h"
#include "server/scheduler/worker_process.h"
#include "server/store/files.h"

namespace census {

struct ChildSpec {
  wire::JobRequest request;
  wire::StartJob start;
  // The hashes of the files that it may read.
  std::set<std::string> readable;
  absl::Duration timeout;
};

struct ChildEnd {
  // TIMED_OUT or CRASHED, or UNSPECIFIED if it said all that was expected.
  v1::Outcome outcome = v1::OUTCOME_UNSPECIFIED;
  // Such as "was killed by SIGABRT".
  std::string cause;
  std::string log;
};

// Passes the child's messages to `consume` until that returns true. What the child does is never an
// error. Returns CANCELLED after `stop`, and UNAVAILABLE if the worker failed.
absl::StatusOr<ChildEnd> RunChild(WorkerProcess& worker, Files& files, const ChildSpec& spec,
                                  const std::stop_token& stop,
                                  absl::FunctionRef<bool(wire::JobMessage&)> consume);

}  // namespace census
