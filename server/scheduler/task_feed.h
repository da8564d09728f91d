#pragma once

#include <absl/functional/function_ref.h>

#include "census/internal/v1/awaited.pb.h"
#include "census/v1/service.pb.h"
#include "server/core/messages.h"
#include "server/scheduler/backlog.h"

namespace census {

// Brings work from the store to a server's backlog, and answers for all the workers that serve the
// store. It is all that differs between a lone server and a replica. Thread-safe.
class TaskFeed {
 public:
  // Returns why to stop waiting, if there is a reason.
  using Interrupted = absl::FunctionRef<absl::Status()>;

  // Gives the server's own depths and workers.
  using Gauge = std::function<Metrics::Levels()>;

  struct Activity {
    size_t waiting_submissions = 0;
    size_t waiting_jobs = 0;
    int workers = 0;
    int busy_workers = 0;
    int jobs_in_last_minute = 0;
  };

  virtual ~TaskFeed() = default;

  // Call it once, first. `own` describes this server's workers.
  virtual absl::Status Start(const v1::GetServerInfoResponse& own) = 0;

  // For work that the store has just taken.
  virtual void Offer(Task task) = 0;

  // Gives up a job that this server holds to a replica with a GPU. Returns false if there is none.
  virtual absl::StatusOr<bool> HandToGpu(int64_t job_id) = 0;

  // Returns RESOURCE_EXHAUSTED while no new submission should be accepted.
  virtual absl::Status CheckRoom() = 0;
  // Whether the jobs are at their limit, in a way that the backlog can't see.
  virtual absl::StatusOr<bool> MustScansWait() = 0;

  // Has a worker run it, and waits. `interrupted` must give a reason before this is destroyed.
  virtual absl::StatusOr<wire::AwaitedAnswer> Delegate(wire::AwaitedRequest awaited,
                                                       Interrupted interrupted) = 0;

  // Has what depends on the workers: their number, profiles, device, isolation and sandbox.
  virtual absl::StatusOr<v1::GetServerInfoResponse> DescribeWorkers() = 0;
  virtual absl::StatusOr<Activity> GetActivity() = 0;

  // Returns whether this is the one server whose metrics speak for the whole store. If so, it adds
  // the work that waits outside any backlog.
  virtual absl::StatusOr<bool> SpeakForStore(Metrics::Levels& levels) = 0;
};

}  // namespace census
