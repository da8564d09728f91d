#include "server/scheduler/backlog.h"

#include <thread>

#include <gmock/gmock.h>

namespace census {
namespace {

using testing::ElementsAre;
using testing::Pair;

Task RunOf(int64_t job, int width) {
  v1::Arguments arguments;
  v1::Array& array = *arguments.add_call()->mutable_value()->mutable_array();
  array.add_shape(width);
  array.set_dtype("float32");
  return {.work = JobTask{.id = job, .fitted = arguments}};
}

constexpr int64_t kScan = -9;

int64_t JobOf(const Task& task) {
  return task.step() == Step::kScan ? kScan : std::get<JobTask>(task.work).id;
}

std::vector<int64_t> Take(Backlog& backlog, size_t count) {
  std::vector<int64_t> jobs;
  while (jobs.size() < count) {
    const std::optional<Task> task = backlog.Pop({}, absl::ZeroDuration());
    if (!task) break;
    jobs.push_back(JobOf(*task));
  }
  return jobs;
}

TEST(Backlog, AThousandJobsInOneBucketDoNotHoldUpAnother) {
  Backlog backlog({});
  for (int job = 0; job < 1000; ++job) ASSERT_FALSE(backlog.PushRun(RunOf(job, 8)));
  ASSERT_FALSE(backlog.PushRun(RunOf(-1, 9)));
  EXPECT_THAT(Take(backlog, 4), ElementsAre(0, -1, 1, 2));
}

TEST(Backlog, SubmissionsTakeTurnsAtTheFitAndRunsAreNotStarved) {
  Backlog backlog({});
  for (int job = 1; job <= 3; ++job)
    backlog.Push({.submission_id = "big", .work = JobTask{.id = job}});
  backlog.Push({.submission_id = "small", .work = JobTask{.id = 9}});
  ASSERT_FALSE(backlog.PushRun(RunOf(20, 8)));
  EXPECT_THAT(Take(backlog, 9), ElementsAre(1, 20, 9, 2, 3));
}

TEST(Backlog, SubmittersTakeTurnsHoweverManySubmissionsTheyHave) {
  Backlog backlog({});
  for (int job = 1; job <= 4; ++job)
    backlog.Push(
        {.submission_id = std::to_string(job), .submitter = "a", .work = JobTask{.id = job}});
  for (int job = 8; job <= 9; ++job)
    backlog.Push({.submission_id = "one", .submitter = "b", .work = JobTask{.id = job}});
  EXPECT_THAT(Take(backlog, 9), ElementsAre(1, 8, 2, 9, 3, 4));
}

TEST(Backlog, AFullBucketHandsBackItsOldestRun) {
  Backlog backlog({.bucket_capacity = 2});
  ASSERT_FALSE(backlog.PushRun(RunOf(1, 8)));
  ASSERT_FALSE(backlog.PushRun(RunOf(2, 8)));
  EXPECT_EQ(JobOf(backlog.PushRun(RunOf(3, 8)).value_or(Task())), 1);
  EXPECT_THAT(backlog.Levels().waiting_by_bucket, ElementsAre(Pair("1/float/float32", 2)));
  EXPECT_THAT(Take(backlog, 9), ElementsAre(2, 3));
}

TEST(Backlog, RefusesSubmissionsOnlyWhileFull) {
  Backlog backlog({.max_jobs = 1});
  backlog.Push({.work = JobTask()});
  EXPECT_TRUE(absl::IsResourceExhausted(backlog.CheckRoom()));
  Take(backlog, 1);
  EXPECT_TRUE(backlog.CheckRoom().ok());
}

TEST(Backlog, ScansWaitWhileTheJobsAreAtTheirLimit) {
  Backlog backlog({.max_jobs = 2});
  backlog.Push({.work = ScanTask()});
  for (int job = 1; job <= 3; ++job) backlog.Push({.work = JobTask{.id = job}});
  EXPECT_THAT(Take(backlog, 9), ElementsAre(1, 2, kScan, 3));
}

TEST(Backlog, ATaskWhoseWorkIsInFlightReturnsAfterIt) {
  Backlog backlog({});
  EXPECT_TRUE(backlog.Claim("work", RunOf(1, 8)));
  EXPECT_FALSE(backlog.Claim("work", RunOf(2, 8)));
  EXPECT_THAT(Take(backlog, 9), ElementsAre());
  backlog.Release("work");
  EXPECT_THAT(Take(backlog, 9), ElementsAre(2));
}

TEST(Backlog, AStopWakesAWaitingWorker) {
  Backlog backlog({});
  const std::jthread worker([&](const std::stop_token& stop) {
    EXPECT_FALSE(backlog.Pop(stop, absl::InfiniteDuration()));
  });
}

TEST(Backlog, OnlyAWorkerThatWaitsCountsAsIdle) {
  Backlog backlog({});
  EXPECT_EQ(backlog.AwaitIdleWorkers({}, absl::ZeroDuration()), 0);
  const std::jthread worker(
      [&](const std::stop_token& stop) { backlog.Pop(stop, absl::InfiniteDuration()); });
  EXPECT_EQ(backlog.AwaitIdleWorkers({}, absl::InfiniteDuration()), 1);
  backlog.Push({});
  EXPECT_EQ(backlog.AwaitIdleWorkers({}, absl::ZeroDuration()), 0);
}

TEST(Metrics, BucketLabelsAreCapped) {
  Metrics::Levels levels;
  for (size_t i = 0; i < Metrics::kMaxBucketLabels + 5; ++i)
    levels.waiting_by_bucket[std::to_string(i)] = 2;
  EXPECT_THAT(Metrics().Render(levels),
              testing::HasSubstr("census_queue_depth{bucket=\"other\"} 10\n"));
}

}  // namespace
}  // namespace census
