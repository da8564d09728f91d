#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/synchronization/mutex.h>

#include "server/examiner/pool.h"
#include "server/scheduler/store_gauge.h"
#include "server/scheduler/task_feed.h"
#include "server/store/store.h"

namespace census {

// Accepts submissions, and works them off on a pool of workers, a thread each. Thread-safe.
class Scheduler {
 public:
  struct Options {
    absl::Duration default_timeout = absl::Seconds(60);
    // Of an upload that no submission needs.
    absl::Duration upload_lifetime = absl::Hours(1);
    Backlog::Options backlog;
    // Without, it only answers. A replica then has others do the work.
    bool has_workers = true;
    PoolOptions pool;
    // These two are for a replica.
    absl::Duration lease;
    bool serves_metrics = false;
  };

  struct Submitter {
    std::string name;
    // Without this, only the server's own limits hold.
    std::optional<int> max_queued_jobs;
  };

  // Returns once the workers are warm, and takes up what the store lists as unfinished.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(const Options& options, Store& store,
                                                           Metrics& metrics);

  Scheduler(Options options, Store& store, Metrics& metrics);
  // Kills the running jobs. They stay in the store, for the next start or another replica.
  ~Scheduler();

  // Requires a valid request.
  absl::StatusOr<v1::Submission> Submit(const Submitter& submitter,
                                        const v1::SubmitRequest& request);
  // Queues a submission that is in the store already.
  absl::Status Enqueue(const std::string& submission_id);
  absl::StatusOr<v1::Submission> Cancel(const std::string& submission_id);

  // As TaskFeed::Delegate.
  absl::StatusOr<wire::AwaitedAnswer> Delegate(wire::AwaitedRequest awaited,
                                               TaskFeed::Interrupted interrupted);

  // From now on, new work is refused, and workers only finish the step that they are in.
  void Drain() { draining_.request_stop(); }

  const Options& options() const { return options_; }
  // These two are about this server alone.
  const v1::GetServerInfoResponse& info() const { return info_; }
  Metrics::Levels Levels() const;

  // These two are about all the servers of the store, as in TaskFeed.
  absl::StatusOr<v1::GetServerInfoResponse> DescribeWorkers() { return feed_->DescribeWorkers(); }
  absl::StatusOr<TaskFeed::Activity> GetActivity() { return feed_->GetActivity(); }

  // Levels, and on one server of each store, the store's own. It answers in an outage too.
  Metrics::Levels LevelsToReport();

 private:
  struct Running {
    std::string submission_id;
    std::stop_source stop;
  };

  std::unique_ptr<TaskFeed> NewTaskFeed();
  absl::Status StartWorkers();
  void Enqueue(const std::string& submission_id, const Submitter& submitter);
  absl::Status CheckRoom();
  absl::Status CheckDevice(v1::Device device);
  absl::Status CheckQuota(const Submitter& submitter);
  // Queues a task again, or fails its submission.
  void Recover(Task task, const absl::Status& fault);
  void Report(Examiner& examiner);
  // Returns whether it should take work.
  bool Prepare(Examiner& examiner);
  void Serve(const std::stop_token& shutdown, Examiner& examiner);
  std::optional<Task> Perform(const Task& task, const std::stop_token& shutdown,
                              Examiner& examiner);

  const Options options_;
  Store& store_;
  Metrics& metrics_;
  Backlog backlog_;
  v1::GetServerInfoResponse info_;

  std::stop_source draining_;
  // Makes looking for a repeat, checking for room and creating one step.
  absl::Mutex intake_mutex_;
  mutable absl::Mutex mutex_;
  absl::flat_hash_map<const Examiner*, Running> running_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<const Examiner*> unready_ ABSL_GUARDED_BY(mutex_);

  std::vector<std::unique_ptr<Examiner>> examiners_;
  const std::unique_ptr<TaskFeed> feed_;
  StoreGauge store_gauge_{store_, *feed_};
  std::vector<std::jthread> threads_;
};

}  // namespace census
