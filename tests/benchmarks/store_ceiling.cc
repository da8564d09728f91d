// Prints how many jobs a second a PostgreSQL store takes, when running them costs nothing.
//
//   store_ceiling URL MEMBER CENSUSES JOBS
//
// Eight replicas make the calls that a fitted job makes, from its scan to its watcher's read. Each
// job and each result is a copy of the stored MEMBER's, so it has a real one's size.

#include <future>
#include <iostream>

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "server/core/result.h"
#include "server/store/store.h"

namespace census {
namespace {

constexpr int kReplicas = 8;

struct Model {
  wire::Job job;
  wire::Result result;
};

std::string NewHash() {
  thread_local absl::BitGen random;
  return HashOf({absl::StrCat(absl::Uniform<uint64_t>(random))});
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

void MissCache(Store& store) {
  Check(store.cache().Find({NewHash(), NewHash(), NewHash()}).status());
}

// Each goes into a census of its own.
std::string Submit(Store& store, const Model& model, int size) {
  std::string id = store.submissions().Create("", {}).value().id();
  std::vector<wire::Job> jobs(size, model.job);
  for (wire::Job& job : jobs) {
    job.mutable_implementation()->set_census(id);
    job.mutable_implementation()->set_code_sha(NewHash());
    job.mutable_source()->set_path(NewHash());
    job.mutable_source()->set_submission_id(id);
    MissCache(store);
  }
  Check(store.submissions().Start(id, jobs, {}, {}).status());
  return id;
}

// What a fit and a run both begin with.
wire::Job Load(Store& store, int64_t job_id) {
  wire::Job job = store.submissions().FindJob(job_id).value().value_or(wire::Job());
  MissCache(store);
  for (const v1::File& file : job.implementation().files())
    Check(store.files().Read(file.sha256(),
                             [](const std::string&, bool) { return absl::OkStatus(); }));
  return job;
}

// Returns how many jobs it finished.
int Work(Store& store, const Model& model) {
  wire::Result fit;
  *fit.mutable_member()->mutable_arguments() = model.result.member().arguments();
  for (int finished = 0;;) {
    const auto leases = store.tasks().Claim(1, /*has_gpu=*/false, absl::Hours(1)).value();
    if (leases.empty()) return finished;
    const int64_t job_id = leases.front().job_id;
    Load(store, job_id);
    Check(store.cache().Put({.key = NewHash()}, fit));
    const wire::Job job = Load(store, job_id);
    wire::Result result = model.result;
    result.mutable_member()->mutable_output()->set_digest(NewHash());
    EnterInCensus(job.implementation(), model.result.member().profile(), *result.mutable_member());
    if (store.submissions().FinishJob(job_id, std::move(result), NewHash()).value()) ++finished;
  }
}

void Watch(Store& store, const std::string& id) {
  const std::string topic = Events::SubmissionTopic(id);
  for (int64_t cursor = 0;;) {
    const Notifier::Mark mark = store.notifier().Listen(topic);
    const bool ended = HasEnded(store.submissions().Get(id).value());
    const auto events = store.events().After(topic, cursor).value();
    if (events.empty() && ended) return;
    if (events.empty()) store.notifier().Await(mark, absl::Seconds(5));
    if (!events.empty()) cursor = events.back().cursor;
  }
}

double JobsPerSecond(const std::string& url, const std::string& member, int censuses, int jobs) {
  const auto front = Store::Join({.url = url}).value();
  Model model{.job = front->censuses().GetJob(member).value(),
              .result = front->censuses().GetMember(member).value()};
  model.result.mutable_member()->clear_sources();
  std::vector<std::unique_ptr<Store>> replicas(kReplicas);
  for (auto& replica : replicas) replica = Store::Join({.url = url}).value();

  const absl::Time start = absl::Now();
  std::vector<std::future<void>> watchers(censuses);
  for (auto& watcher : watchers)
    watcher = std::async(std::launch::async, Watch, std::ref(*front),
                         Submit(*front, model, jobs / censuses));
  std::vector<std::future<int>> workers(kReplicas);
  for (int i = 0; i < kReplicas; ++i)
    workers[i] = std::async(std::launch::async, Work, std::ref(*replicas[i]), model);
  int finished = 0;
  for (auto& worker : workers) finished += worker.get();
  for (auto& watcher : watchers) watcher.get();
  return finished / absl::ToDoubleSeconds(absl::Now() - start);
}

}  // namespace
}  // namespace census

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  std::cout << census::JobsPerSecond(words.at(0), words.at(1), std::stoi(words.at(2)),
                                     std::stoi(words.at(3)))
            << '\n';
} catch (const std::exception& error) {
  std::cerr << "store_ceiling URL MEMBER CENSUSES JOBS: " << error.what() << '\n';
  return 1;
}
