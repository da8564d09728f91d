#include "server/store/store.h"

#include <map>
#include <random>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "server/core/result.h"
#include "server/store/schema.h"
#include "tests/unit/scratch_test.h"

namespace census {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

class StoreTest : public ScratchTest {
 protected:
  // Starts a submission of one source, and returns its job.
  int64_t Submit(const std::string& path, const std::string& submitter = "") {
    wire::Job job;
    job.mutable_source()->set_submitter(submitter);
    job.mutable_source()->set_path(path);
    job.mutable_source()->set_submission_id(
        store_->submissions().Create(submitter, {}).value().id());
    last_submission_ = job.source().submission_id();
    return store_->submissions()
        .Start(last_submission_, {&job, 1}, {}, {})
        .value()
        .value_or(std::vector<int64_t>())
        .at(0);
  }

  bool Finish(int64_t job, const std::string& code, v1::Outcome outcome = v1::OUTCOME_COMPARED,
              const std::string& digest = "") {
    wire::Implementation implementation;
    implementation.set_census("Layer");
    implementation.set_code_sha(code);
    wire::Result result;
    result.mutable_member()->set_outcome(outcome);
    result.mutable_member()->mutable_output()->set_digest(digest);
    EnterInCensus(implementation, {}, *result.mutable_member());
    return store_->submissions().FinishJob(job, result).value();
  }

  // From path to code.
  std::map<std::string, std::string> Present() {
    std::map<std::string, std::string> present;
    v1::ListMembersRequest query;
    query.set_census("Layer");
    const auto members = store_->censuses().ListMembers(query, "", 1000).value();
    for (const v1::Member& member : members) {
      EXPECT_FALSE(member.sources().empty());
      for (const v1::Source& source : member.sources())
        EXPECT_TRUE(present.emplace(source.path(), member.code_sha()).second);
    }
    return present;
  }

  // From path to digest.
  std::map<std::string, std::string> Digests(bool include_absent = false) {
    std::map<std::string, std::string> digests;
    v1::ListMembersRequest query;
    query.set_census("Layer");
    query.set_include_absent(include_absent);
    const auto members = store_->censuses().ListMembers(query, "", 1000).value();
    for (const v1::Member& member : members) {
      if (member.sources().empty()) digests["absent"] = member.output().digest();
      for (const v1::Source& source : member.sources())
        digests[source.path()] = member.output().digest();
    }
    return digests;
  }

  // As Present, as a watcher would have it.
  std::map<std::string, std::string> Replayed() {
    std::map<std::string, std::string> present;
    const auto events =
        store_->events().After(Events::CensusTopic("Layer"), 0, absl::ZeroDuration()).value();
    for (const Events::Event& stored : events) {
      v1::WatchCensusResponse event;
      EXPECT_TRUE(event.ParseFromString(stored.message));
      const v1::Member& member = event.change().member();
      if (event.change().kind() == v1::CHANGE_KIND_JOINED) {
        EXPECT_TRUE(present.emplace(member.sources(0).path(), member.code_sha()).second);
      } else {
        EXPECT_EQ(present.erase(member.sources(0).path()), 1);
      }
    }
    return present;
  }

  std::unique_ptr<Store> store_ = Store::Open(folder_).value();
  std::string last_submission_;
};

TEST_F(StoreTest, TheNewestSubmissionOfASourceWinsInAnyOrderOfFinishing) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::map<std::string, std::string> model;
  std::vector<std::pair<int64_t, std::string>> jobs;
  for (int i = 0; i < 60; ++i) {
    const std::string path = absl::StrCat("file", random() % 6);
    model[path] = absl::StrCat("code", random() % 4);
    jobs.emplace_back(Submit(path), model[path]);
  }
  std::ranges::shuffle(jobs, random);
  for (const auto& [job, code] : jobs) ASSERT_TRUE(Finish(job, code));
  EXPECT_EQ(Present(), model);
  EXPECT_EQ(Replayed(), model);
}

TEST_F(StoreTest, DeletingSubmissionsInAnyOrderLeavesTheNewestOfTheRest) {
  std::mt19937 random(11);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  // Each with its id, path and code.
  std::vector<std::array<std::string, 3>> kept;
  for (int i = 0; i < 24; ++i) {
    const std::string path = absl::StrCat("file", random() % 4);
    const std::string code = absl::StrCat("code", random() % 3);
    Finish(Submit(path), code);
    kept.push_back({last_submission_, path, code});
  }
  while (true) {
    const auto victim = kept.begin() + static_cast<int>(random() % kept.size());
    ASSERT_TRUE(store_->submissions().Delete(victim->front()).ok());
    kept.erase(victim);
    std::map<std::string, std::string> model;
    for (const auto& [id, path, code] : kept) model[path] = code;
    ASSERT_EQ(Replayed(), model);
    if (kept.empty()) break;
    ASSERT_EQ(Present(), model);
  }
  EXPECT_TRUE(absl::IsNotFound(store_->censuses().Get("Layer", "").status()));
}

TEST_F(StoreTest, AnotherSubmittersResultNeverReplacesMine) {
  Finish(Submit("mine", "a"), "code", v1::OUTCOME_COMPARED, "true");
  Finish(Submit("theirs", "b"), "code", v1::OUTCOME_COMPARED, "forged");
  Finish(Submit("honest", "c"), "code", v1::OUTCOME_COMPARED, "true");
  EXPECT_THAT(Digests(),
              ElementsAre(Pair("honest", "true"), Pair("mine", "true"), Pair("theirs", "forged")));
  EXPECT_EQ(store_->censuses().Count().value().members, 2);
}

TEST_F(StoreTest, NorDoesOneThatCameFirstOrAfterMyTimeout) {
  Finish(Submit("early", "b"), "code", v1::OUTCOME_COMPARED, "forged");
  Finish(Submit("slow", "a"), "code", v1::OUTCOME_TIMED_OUT);
  Finish(Submit("slower", "a"), "other", v1::OUTCOME_TIMED_OUT);
  Finish(Submit("late", "b"), "other", v1::OUTCOME_COMPARED, "forged");
  EXPECT_THAT(Digests(), ElementsAre(Pair("early", "forged"), Pair("late", "forged"),
                                     Pair("slow", ""), Pair("slower", "")));
}

TEST_F(StoreTest, AResultThatChangedLeavesTheOldOneInTheHistory) {
  for (const char* digest : {"old", "new", "new"})
    Finish(Submit("a"), "code", v1::OUTCOME_COMPARED, digest);
  EXPECT_THAT(Digests(/*include_absent=*/true),
              ElementsAre(Pair("a", "new"), Pair("absent", "old")));
}

TEST_F(StoreTest, ANewCrashIsNotHiddenByAnOldResult) {
  Finish(Submit("a"), "code", v1::OUTCOME_COMPARED, "old");
  Finish(Submit("a"), "code", v1::OUTCOME_CRASHED);
  EXPECT_THAT(Digests(/*include_absent=*/true), ElementsAre(Pair("a", ""), Pair("absent", "old")));
}

TEST_F(StoreTest, AnUploadHasALimitOverAllItsFiles) {
  const std::string half(limits::kMiB / 2, 'x');
  const std::string hash = Sha256().Add(half).Finish();
  Files::Upload upload(store_->files(), limits::kMiB);
  EXPECT_TRUE(upload.Add(hash, half, true).ok() && upload.Add(hash, half, true).ok());
  EXPECT_THAT(upload.Add(hash, "x", false).message(), HasSubstr("over the limit of 1 MiB"));
}

TEST_F(StoreTest, AMigrationThatFailsChangesNothing) {
  const auto database = Database::Open(folder_ / "old.db").value();
  // Version 1 without its tables: the next step creates `tokens`, and then fails.
  ASSERT_TRUE(
      database->Write([](Transaction& sql) { sql.ExecuteScript("PRAGMA user_version = 1"); }).ok());
  EXPECT_FALSE(Migrate(*database).ok());
  const auto state = [](Transaction& sql) {
    return std::pair(sql.Integer("PRAGMA user_version"),
                     sql.Integer("SELECT count(*) FROM sqlite_schema"));
  };
  EXPECT_THAT(database->Read(state).value(), Pair(1, 0));
}

TEST_F(StoreTest, AnUploadWhoseChunksWereCollectedStoresNoBrokenFile) {
  const std::string start = std::string(1U << 20U, 'a') + std::string(1U << 20U, 'b') + "c";
  const std::vector<std::string> hash = {Sha256().Add(start).Add("end").Finish()};
  Files::Upload upload(store_->files());
  ASSERT_TRUE(upload.Add(hash[0], start, false).ok());
  EXPECT_GT(store_->unused_files().Collect(absl::Now()).value().freed_bytes(), 0);
  ASSERT_TRUE(upload.Add(hash[0], "end", true).ok());
  EXPECT_TRUE(absl::IsUnavailable(upload.Finish().status()));
  EXPECT_EQ(store_->files().Missing(hash).value(), hash);
}

TEST_F(StoreTest, AJobFinishesOnceAndNotAfterItsCancellation) {
  const int64_t done = Submit("a");
  EXPECT_TRUE(Finish(done, "first"));
  EXPECT_FALSE(Finish(done, "second"));
  const int64_t cancelled = Submit("b");
  ASSERT_TRUE(store_->submissions().End(last_submission_, v1::SUBMISSION_STATE_CANCELLED).ok());
  EXPECT_FALSE(Finish(cancelled, "late"));
  EXPECT_THAT(Present(), ElementsAre(testing::Pair("a", "first")));
}

TEST_F(StoreTest, ATimeoutDoesNotTakeAResultFromOtherSources) {
  Finish(Submit("a"), "code");
  Finish(Submit("b"), "code", v1::OUTCOME_TIMED_OUT);
  EXPECT_EQ(store_->censuses().Get("layer", "").value().census->summary().implementation_count(),
            1);
}

TEST_F(StoreTest, UnfinishedJobsAreThereAfterReopening) {
  const int64_t job = Submit("a");
  store_.reset();
  store_ = Store::Open(folder_).value();
  const auto unfinished = store_->submissions().ListUnfinished().value();
  ASSERT_EQ(unfinished.size(), 1);
  EXPECT_THAT(unfinished[0].jobs, ElementsAre(job));
}

TEST_F(StoreTest, ASecondServerIsRefused) {
  EXPECT_THAT(Store::Open(folder_).status().message(), HasSubstr("another censusd"));
}

TEST_F(StoreTest, ANewerSchemaIsRefused) {
  store_.reset();
  const auto upgrade = [](Transaction& sql) { sql.ExecuteScript("PRAGMA user_version = 999"); };
  ASSERT_TRUE(Database::Open(folder_ / "census.db").value()->Write(upgrade).ok());
  EXPECT_THAT(Store::Open(folder_).status().message(), HasSubstr("schema version 999"));
}

TEST_F(StoreTest, AFullDiskRollsTheWholeTransactionBack) {
  const auto database = Database::Open(folder_ / "small.db").value();
  const auto create = [](Transaction& sql) {
    sql.ExecuteScript("CREATE TABLE t (x); PRAGMA max_page_count = 8");
  };
  ASSERT_TRUE(database->Write(create).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(database->Write([](Transaction& sql) {
    sql.Execute("INSERT INTO t VALUES (1)");
    sql.Execute("INSERT INTO t VALUES (zeroblob(1000000))");
  })));
  EXPECT_EQ(database->Read([](Transaction& sql) { return sql.Integer("SELECT count(*) FROM t"); })
                .value(),
            0);
}

TEST_F(StoreTest, AFileExistsOnlyOnceAllOfItMatchedItsHash) {
  const std::vector<std::string> abc = {
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"};
  Files::Upload broken(store_->files());
  ASSERT_TRUE(broken.Add(abc[0], "ab", false).ok());
  EXPECT_FALSE(broken.Finish().ok());
  EXPECT_FALSE(Files::Upload(store_->files()).Add(abc[0], "abd", true).ok());
  EXPECT_EQ(store_->files().Missing(abc).value(), abc);

  Files::Upload upload(store_->files());
  ASSERT_TRUE(upload.Add(abc[0], "ab", false).ok() && upload.Add(abc[0], "c", true).ok());
  EXPECT_EQ(upload.Finish().value(), 1);
  std::string content;
  EXPECT_TRUE(store_->files()
                  .Read(abc[0],
                        [&](const std::string& data, bool /*last*/) {
                          content += data;
                          return absl::OkStatus();
                        })
                  .ok());
  EXPECT_EQ(content, "abc");
}

}  // namespace
}  // namespace census
