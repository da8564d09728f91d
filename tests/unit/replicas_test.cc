// What only a shared store does. Each Store is a replica.

#include <future>
#include <set>

#include <absl/synchronization/notification.h>
#include <gmock/gmock.h>

#include "tests/unit/store_test.h"

namespace census {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr absl::Duration kLong = absl::Hours(1);
// A lease that is over as it begins.
constexpr absl::Duration kEnded = -absl::Seconds(1);

class ReplicasTest : public StoreTest {
 protected:
  static std::vector<int64_t> Claim(Store& replica, int count, absl::Duration lease = kLong,
                                    bool has_gpu = false) {
    std::vector<int64_t> jobs;
    for (int i = 0; i < count; ++i) {
      const auto leases = replica.tasks().Claim(1, has_gpu, lease).value();
      for (const Tasks::Lease& one : leases) jobs.push_back(one.job_id);
    }
    return jobs;
  }
};

INSTANTIATE_TEST_SUITE_P(Shared, ReplicasTest, testing::Values(Dialect::kPostgres),
                         StoreTest::NameOf);

TEST_P(ReplicasTest, ReplicasThatClaimAtOnceGetEachJobOnce) {
  const std::vector<int64_t> jobs = SubmitAll(std::vector<std::string>(200));
  std::vector<std::future<std::vector<int64_t>>> claims(4);
  for (auto& claim : claims)
    claim = std::async(std::launch::async, [&] { return Claim(*OpenStore().value(), 60); });
  std::vector<int64_t> claimed;
  for (auto& claim : claims) std::ranges::copy(claim.get(), std::back_inserter(claimed));
  EXPECT_THAT(claimed, testing::UnorderedElementsAreArray(jobs));
}

TEST_P(ReplicasTest, ALateSubmissionTakesTurnsWithALargeOne) {
  const std::vector<int64_t> large = SubmitAll(std::vector<std::string>(100));
  Claim(*store_, 10);
  const std::vector<int64_t> small = SubmitAll({"a", "b"});
  EXPECT_THAT(Claim(*store_, 6),
              ElementsAre(large[10], large[11], small[0], large[12], small[1], large[13]));
}

TEST_P(ReplicasTest, OnlyAGpuReplicaGetsGpuJobsAndItGetsThemFirst) {
  v1::SubmitRequest for_gpu;
  for_gpu.set_device(v1::DEVICE_CUDA);
  const std::vector<int64_t> any = SubmitAll({"a", "b"});
  const std::vector<int64_t> gpu = SubmitAll({"c", "d"}, "", for_gpu);
  EXPECT_EQ(store_->tasks().Count().value().unclaimed_for_gpus, 2);
  EXPECT_THAT(Claim(*store_, 1, kLong, /*has_gpu=*/true), ElementsAre(gpu[0]));
  EXPECT_THAT(Claim(*store_, 4), ElementsAre(any[0], any[1]));
}

TEST_P(ReplicasTest, AJobThatIsHandedToAGpuWaitsForOne) {
  const int64_t job = Submit("a");
  ASSERT_THAT(Claim(*store_, 1), ElementsAre(job));
  ASSERT_EQ(store_->tasks().HandToGpu(job), absl::OkStatus());
  EXPECT_THAT(Claim(*store_, 1), ElementsAre());
  EXPECT_THAT(Claim(*OpenStore().value(), 1, kLong, /*has_gpu=*/true), ElementsAre(job));
}

TEST_P(ReplicasTest, AnEndedLeaseIsTakenOverAndTheLateAnswerLeavesNoTrace) {
  const int64_t job = Submit("a");
  const auto late = OpenStore().value();
  ASSERT_THAT(Claim(*late, 1, kEnded), ElementsAre(job));
  EXPECT_EQ(store_->tasks().Claim(1, false, kLong).value().at(0).takeovers, 1);
  EXPECT_THAT(late->tasks().Renew(kLong).value(), IsEmpty());
  EXPECT_FALSE(late->submissions().FinishJob(job, ResultOf("late"), "key").value());
  EXPECT_FALSE(store_->cache().Find({"key"}).value());
  EXPECT_TRUE(Finish(job, "timely"));
  EXPECT_THAT(Present(), ElementsAre(Pair("a", "timely")));
}

TEST_P(ReplicasTest, SubmittersTakeTurnsHoweverManySubmissionsTheyHave) {
  const std::vector<int64_t> many = {Submit("1", "a"), Submit("2", "a"), Submit("3", "a")};
  const std::vector<int64_t> few = SubmitAll({"1", "2"}, "b");
  for (const int64_t job : {many[0], few[0], many[1], few[1], many[2]})
    EXPECT_THAT(Claim(*store_, 1, kLong), ElementsAre(job));
}

TEST_P(ReplicasTest, AStatementThatTimesOutIsNoOutage) {
  const absl::Status status = OpenDatabase()->Read([](Transaction& sql) {
    sql.ExecuteScript("SET LOCAL statement_timeout = 50");
    sql.Execute("SELECT pg_sleep(60)");
  });
  EXPECT_TRUE(absl::IsInternal(status));
  EXPECT_THAT(status.message(), testing::HasSubstr("statement_timeout"));
}

TEST_P(ReplicasTest, ARenewedLeaseIsNotTakenOverButAReleasedOneIs) {
  const int64_t job = Submit("a");
  const auto other = OpenStore().value();
  Claim(*other, 1, kEnded);
  ASSERT_EQ(other->tasks().Renew(kLong).value().size(), 1);
  EXPECT_THAT(Claim(*store_, 1), IsEmpty());
  ASSERT_TRUE(other->tasks().Release().ok());
  EXPECT_THAT(Claim(*store_, 1), ElementsAre(job));
}

TEST_P(ReplicasTest, AReleasedJobDoesNotWaitBehindAllOfALaterSubmission) {
  const std::vector<int64_t> early = SubmitAll({"a", "b", "c", "d"});
  const auto leaving = OpenStore().value();
  Claim(*store_, 3);
  Claim(*leaving, 1);
  SubmitAll({"e", "f", "g"});
  ASSERT_TRUE(leaving->tasks().Release().ok());
  EXPECT_THAT(Claim(*store_, 1), ElementsAre(early[3]));
}

TEST_P(ReplicasTest, JobsThatKeepBeingLostTogetherAreGivenToDifferentReplicas) {
  const std::vector<int64_t> jobs = SubmitAll({"a", "b"});
  for (int i = 0; i < 3; ++i) ASSERT_EQ(Claim(*OpenStore().value(), 2, kEnded), jobs);
  EXPECT_THAT(Claim(*store_, 2), ElementsAre(jobs[0]));
  EXPECT_THAT(Claim(*OpenStore().value(), 2), ElementsAre(jobs[1]));
}

TEST_P(ReplicasTest, AStreamHasNoGapThoughALaterTransactionCommitsFirst) {
  const int64_t same = Submit("same");
  const int64_t other = Submit("other");
  const std::string topic = Events::CensusTopic("Layer");
  const auto database = OpenDatabase();
  absl::Notification has_cursor;
  absl::Notification may_commit;
  auto slow = std::async(std::launch::async, [&] {
    return database->WriteAlongside([&](Transaction& sql) {
      sql.Lock({topic});
      Events::Append(sql, topic, v1::WatchCensusResponse());
      has_cursor.Notify();
      may_commit.WaitForNotification();
    });
  });
  has_cursor.WaitForNotification();
  // Another census overtakes it, with a higher cursor. This one must wait its turn.
  EXPECT_TRUE(store_->submissions().FinishJob(other, ResultOf("code", "Other")).value());
  auto fast = std::async(std::launch::async, [&] { return Finish(same, "code"); });
  // Until it has lost its place in the line once, and has asked again.
  std::set<std::string> waits;
  const auto note_wait = [&](Transaction& sql) {
    for (Rows rows = sql.Query("SELECT waitstart::text FROM pg_locks WHERE waitstart IS NOT NULL "
                               "AND objid::bigint = ?",
                               static_cast<int64_t>(StripeOf(topic)));
         rows.Next();)
      waits.insert(rows.Text(0));
  };
  while (waits.size() < 2 &&
         fast.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready)
    EXPECT_TRUE(database->Read(note_wait).ok());
  EXPECT_THAT(EventsAfter(topic), IsEmpty());
  may_commit.Notify();
  EXPECT_TRUE(slow.get().ok() && fast.get());
  const auto events = EventsAfter(topic);
  ASSERT_EQ(events.size(), 2);
  EXPECT_LT(events[0].cursor, EventsAfter(Events::CensusTopic("Other")).at(0).cursor);
}

TEST_P(ReplicasTest, ANotificationReachesAnotherReplica) {
  const auto other = OpenStore().value();
  const Notifier::Mark mark = other->notifier().Listen(Tasks::kTopic);
  Submit("a");
  EXPECT_TRUE(other->notifier().Await(mark, absl::Minutes(1)));
}

TEST_P(ReplicasTest, AnAwaitedRequestIsAnsweredOnceAndEndsWithItsAsker) {
  const auto worker = OpenStore().value();
  ASSERT_TRUE(store_->replicas().Announce({}, kLong).ok());
  const int64_t id = store_->awaited_requests().Ask({}).value();
  wire::AwaitedAnswer answer;
  answer.mutable_member()->set_id("answer");
  ASSERT_TRUE(worker->awaited_requests().Answer(id, answer).ok());
  EXPECT_FALSE(store_->awaited_requests().FindAnswer(id).value()) << "it had not claimed it";
  ASSERT_EQ(worker->tasks().Claim(1, false, kEnded).value().at(0).task_id, id);
  ASSERT_TRUE(worker->awaited_requests().Answer(id, answer).ok());
  EXPECT_THAT(Claim(*store_, 1), IsEmpty());
  EXPECT_EQ(store_->awaited_requests()
                .FindAnswer(id)
                .value()
                .value_or(wire::AwaitedAnswer())
                .member()
                .id(),
            "answer");
  ASSERT_TRUE(store_->replicas().Leave().ok() && worker->replicas().Announce({}, kLong).ok());
  EXPECT_EQ(store_->tasks().Count().value().all.scans, 0);
}

TEST_P(ReplicasTest, AReplicaThatIsRefusedAConnectionGoesOnWithThoseItHas) {
  const auto administrator = OpenDatabase();
  const auto administer = [&](const std::string& script) {
    return administrator->Write([&](Transaction& sql) { sql.ExecuteScript(script); });
  };
  const std::string role = "r" + Sha256().Add(folder_.string()).Finish().substr(0, 16);
  ASSERT_EQ(administer("CREATE ROLE " + role + " LOGIN"), absl::OkStatus());
  postgres_.url += "&user=" + role;
  const auto replica = OpenDatabase();
  const auto backend = [](Transaction& sql) { return sql.Integer("SELECT pg_backend_pid()"); };
  int64_t spare = 0;
  const auto with_a_second_connection = [&](Transaction& sql) {
    spare = replica->Read(backend).value();
    return backend(sql);
  };
  const int64_t last_used = replica->Read(with_a_second_connection).value();

  ASSERT_EQ(administer("ALTER ROLE " + role + " CONNECTION LIMIT 0"), absl::OkStatus());
  ASSERT_EQ(administer(absl::StrCat("SELECT pg_terminate_backend(", last_used, ", 60000)")),
            absl::OkStatus());
  EXPECT_EQ(replica->Read(backend).status().code(), absl::StatusCode::kUnavailable);
  EXPECT_EQ(replica->Read(backend).value_or(0), spare);
}

TEST_P(ReplicasTest, ItHasSqlitesColumnsInSqlitesOrder) {
  ASSERT_TRUE(Store::Open(folder_).ok());
  const auto columns = [](Transaction& sql) {
    std::set<std::string> all;
    for (Rows rows = sql.Query(sql.Spell(
             "SELECT t.name || ' ' || (cid + 1) || ' ' || c.name FROM sqlite_schema AS t, "
             "pragma_table_info(t.name) AS c WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'",
             "SELECT table_name || ' ' || ordinal_position || ' ' || column_name "
             "FROM information_schema.columns WHERE table_schema = current_schema() "
             "AND table_name NOT IN ('census_schema', 'tasks', 'replicas')"));
         rows.Next();)
      all.insert(rows.Text(0));
    return all;
  };
  const std::set<std::string> sqlite =
      OpenSqlite(Store::FileIn(folder_)).value()->Read(columns).value();
  EXPECT_THAT(sqlite, testing::Contains("chunks 3 upload_time"));
  EXPECT_EQ(OpenDatabase()->Read(columns).value(), sqlite);
}

}  // namespace
}  // namespace census
