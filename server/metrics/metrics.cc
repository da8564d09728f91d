#include "server/metrics/metrics.h"

#include <set>

#include <absl/strings/str_replace.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/clock.h>
#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "proto/support/words.h"

namespace census {
namespace {

using Counters = prometheus::Family<prometheus::Counter>;
using Gauges = prometheus::Family<prometheus::Gauge>;
using Histograms = prometheus::Family<prometheus::Histogram>;

std::string LabelOf(v1::Outcome outcome) {
  return absl::StrReplaceAll(Spoken(outcome), {{" ", "_"}});
}

prometheus::Histogram& ForStep(Histograms& histograms, const std::string& step) {
  return histograms.Add({{"step", step}},
                        prometheus::Histogram::BucketBoundaries{0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                                                0.5, 1, 2.5, 5, 15, 60, 300, 1800});
}

void SetOrOmit(Gauges& gauges, const std::optional<Metrics::Totals>& totals,
               int64_t Metrics::Totals::* figure) {
  prometheus::Gauge& gauge = gauges.Add({});
  totals ? gauge.Set(static_cast<double>(*totals.*figure)) : gauges.Remove(&gauge);
}

}  // namespace

struct Metrics::Series {
  template <typename Builder>
  auto& Add(Builder builder, const std::string& name, const std::string& help) {
    return builder.Name("census_" + name).Help(help).Register(registry);
  }
  Counters& Counter(const std::string& name, const std::string& help) {
    return Add(prometheus::BuildCounter(), name, help);
  }
  Gauges& Gauge(const std::string& name, const std::string& help) {
    return Add(prometheus::BuildGauge(), name, help);
  }
  Histograms& Histogram(const std::string& name, const std::string& help) {
    return Add(prometheus::BuildHistogram(), name, help);
  }

  prometheus::Registry registry;
  Counters& submissions = Counter("submissions_total", "Submissions accepted.");
  Counters& jobs = Counter("jobs_total", "Jobs finished, by outcome.");
  Counters& restarts = Counter("worker_restarts_total", "Workers replaced after they died.");
  Counters& faults =
      Counter("faults_total", "Steps that a fault of the service broke off, by cause.");
  Counters& takeovers =
      Counter("takeovers_total", "Tasks claimed after another replica's lease ended.");
  Counters& late_answers =
      Counter("late_answers_total", "Results dropped, since the job was taken over or cancelled.");
  Counters& cache_hits = Counter("cache_hits_total", "Steps that were not repeated.");
  Counters& rpcs = Counter("rpcs_total", "RPCs finished, by method and status code.");
  Histograms& wait = Histogram("wait_seconds", "Time in a queue, by step.");
  Histograms& run = Histogram("run_seconds", "Time on a worker, by step.");
  Gauges& intake = Gauge("intake_depth", "Submissions waiting to be scanned, jobs to be fitted.");
  Gauges& queues = Gauge("queue_depth", "Jobs waiting to run, by bucket.");
  Gauges& backlog = Gauge("backlog", "All that waits for a worker, by the device that it needs.");
  Gauges& store_up = Gauge("store_up", "Whether the store answered this scrape.");
  Gauges& workers = Gauge("workers", "Workers in the pool.");
  Gauges& busy_workers = Gauge("busy_workers", "Workers that have a task.");
  Gauges& members = Gauge("members", "Current members of all censuses.");
  Gauges& clusters = Gauge("clusters", "Current clusters of all censuses.");
  Gauges& families = Gauge("families", "Current families of all censuses.");

  Counters& stages = Counter("stage_seconds_total", "Time that workers spent in each stage.");
  Counters& replacements = Counter("child_replacements_total", "Reused children ended, by reason.");
  Counters& gpu_busy = Counter("gpu_busy_seconds_total", "Time in runs, over a GPU's workers.");
  Gauges& gpu_memory =
      Gauge("gpu_memory_bytes", "Peak memory of the last runs of a GPU's workers.");

  absl::Mutex mutex;
  std::map<const void*, int64_t> gpu_memory_by_worker ABSL_GUARDED_BY(mutex);
  std::map<int64_t, int> jobs_by_second ABSL_GUARDED_BY(mutex);

  void ForgetOldJobs(int64_t now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    jobs_by_second.erase(jobs_by_second.begin(), jobs_by_second.upper_bound(now - 60));
  }

  absl::Mutex scrape_mutex;
  std::set<std::string> bucket_labels ABSL_GUARDED_BY(scrape_mutex);
};

size_t Metrics::Levels::WaitingJobs() const {
  size_t waiting = waiting_fits;
  for (const auto& [_, depth] : waiting_by_bucket) waiting += depth;
  return waiting;
}

Metrics::Metrics() : series_(std::make_unique<Series>()) {
  // A rate needs a series from before its first event.
  series_->submissions.Add({});
  series_->restarts.Add({});
  series_->takeovers.Add({});
  series_->late_answers.Add({});
  for (int outcome = v1::OUTCOME_COMPARED; outcome <= v1::Outcome_MAX; ++outcome) {
    series_->jobs.Add({{"outcome", LabelOf(static_cast<v1::Outcome>(outcome))}});
  }
  for (const Stage& stage : stages::All()) CountStage(stage, {});
  for (const char* reason : {"failure", "jobs", "state", "submitter"}) CountReplacements(reason, 0);
  for (const char* cause : {"full_disk", "store", "other"}) series_->faults.Add({{"cause", cause}});
  for (const char* step : {"scan", "fit", "run"}) {
    series_->cache_hits.Add({{"step", step}});
    ForStep(series_->wait, step);
    ForStep(series_->run, step);
  }
}

Metrics::~Metrics() = default;

void Metrics::CountSubmission() { series_->submissions.Add({}).Increment(); }

void Metrics::CountJob(v1::Outcome outcome) {
  series_->jobs.Add({{"outcome", LabelOf(outcome)}}).Increment();
  const int64_t now = absl::ToUnixSeconds(absl::Now());
  const absl::MutexLock lock(series_->mutex);
  ++series_->jobs_by_second[now];
  series_->ForgetOldJobs(now);
}

int Metrics::JobsInLastMinute() {
  const absl::MutexLock lock(series_->mutex);
  series_->ForgetOldJobs(absl::ToUnixSeconds(absl::Now()));
  int jobs = 0;
  for (const auto& [_, count] : series_->jobs_by_second) jobs += count;
  return jobs;
}

void Metrics::CountStage(const Stage& stage, absl::Duration time) {
  prometheus::Labels labels = {{"stage", std::string(stage.name)}};
  if (!stage.group.empty()) labels["group"] = stage.group;
  series_->stages.Add(labels).Increment(absl::ToDoubleSeconds(time));
}

void Metrics::CountReplacements(const std::string& reason, int count) {
  series_->replacements.Add({{"reason", reason}}).Increment(count);
}

void Metrics::AddGpu(int index) { ObserveGpu(index, nullptr, 0, 0); }

void Metrics::ObserveGpu(int index, const void* worker, double busy_seconds, int64_t memory_bytes) {
  const prometheus::Labels gpu = {{"gpu", std::to_string(index)}};
  series_->gpu_busy.Add(gpu).Increment(busy_seconds);
  const absl::MutexLock lock(series_->mutex);
  const int64_t before = std::exchange(series_->gpu_memory_by_worker[worker], memory_bytes);
  series_->gpu_memory.Add(gpu).Increment(static_cast<double>(memory_bytes - before));
}

void Metrics::CountWorkerRestart() { series_->restarts.Add({}).Increment(); }

void Metrics::CountTakeover() { series_->takeovers.Add({}).Increment(); }

void Metrics::CountLateAnswer() { series_->late_answers.Add({}).Increment(); }

void Metrics::CountFault(const std::string& cause) {
  series_->faults.Add({{"cause", cause}}).Increment();
}

void Metrics::CountRpc(const std::string& method, const std::string& code) {
  series_->rpcs.Add({{"method", method}, {"code", code}}).Increment();
}

void Metrics::CountCacheHit(const std::string& step) {
  series_->cache_hits.Add({{"step", step}}).Increment();
}

void Metrics::ObserveWait(const std::string& step, absl::Duration time) {
  ForStep(series_->wait, step).Observe(absl::ToDoubleSeconds(time));
}

void Metrics::ObserveRun(const std::string& step, absl::Duration time) {
  ForStep(series_->run, step).Observe(absl::ToDoubleSeconds(time));
}

std::string Metrics::Render(const Levels& levels) {
  Series& series = *series_;
  const absl::MutexLock lock(series.scrape_mutex);
  std::map<std::string, size_t> depths = {{"other", 0}};
  for (const auto& [bucket, depth] : levels.waiting_by_bucket) {
    if (series.bucket_labels.size() < kMaxBucketLabels) series.bucket_labels.insert(bucket);
    depths[series.bucket_labels.contains(bucket) ? bucket : "other"] += depth;
  }
  for (const std::string& bucket : series.bucket_labels) depths.try_emplace(bucket, 0);
  for (const auto& [bucket, depth] : depths) {
    series.queues.Add({{"bucket", bucket}}).Set(static_cast<double>(depth));
  }
  series.intake.Add({{"step", "scan"}}).Set(static_cast<double>(levels.waiting_scans));
  series.intake.Add({{"step", "fit"}}).Set(static_cast<double>(levels.waiting_fits));
  series.workers.Add({}).Set(levels.workers);
  series.busy_workers.Add({}).Set(levels.busy_workers);
  const size_t waiting = levels.waiting_scans + levels.WaitingJobs();
  series.backlog.Add({{"device", "any"}})
      .Set(static_cast<double>(waiting - levels.waiting_for_gpus));
  series.backlog.Add({{"device", "cuda"}}).Set(static_cast<double>(levels.waiting_for_gpus));
  series.store_up.Add({}).Set(levels.is_store_up ? 1 : 0);
  SetOrOmit(series.members, levels.totals, &Totals::members);
  SetOrOmit(series.clusters, levels.totals, &Totals::clusters);
  SetOrOmit(series.families, levels.totals, &Totals::families);
  return prometheus::TextSerializer().Serialize(series.registry.Collect());
}

}  // namespace census
