// What holds for a store of either kind.

#include "tests/unit/store_test.h"

#include <future>
#include <random>

#include <gmock/gmock.h>

namespace census {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

INSTANTIATE_TEST_SUITE_P(Contract, StoreTest, testing::Values(Dialect::kSqlite, Dialect::kPostgres),
                         StoreTest::NameOf);

TEST_P(StoreTest, TheNewestSubmissionOfASourceWinsInAnyOrderOfFinishing) {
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

TEST_P(StoreTest, DeletingSubmissionsInAnyOrderLeavesTheNewestOfTheRest) {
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

TEST_P(StoreTest, AWithdrawalHoldsUnderAnotherProfileAndFitButNotForOtherDeclaredArguments) {
  const auto enter = [&](const std::string& path, const std::string& torch, v1::Origin origin) {
    wire::Result result = ResultOf("code");
    v1::Member& member = *result.mutable_member();
    member.mutable_profile()->set_torch_version(torch);
    v1::Argument& width = *member.mutable_arguments()->add_init();
    width.set_origin(origin);
    width.mutable_value()->set_python(path);
    member.set_id(MemberId(member));
    EXPECT_TRUE(store_->submissions().FinishJob(Submit(path), result).value());
    return member.id();
  };
  v1::CreateCorrectionRequest report;
  report.mutable_correction()->set_member_id(enter("first", "2.9", v1::ORIGIN_FITTED));
  report.mutable_correction()->mutable_proposal()->mutable_withdrawal();
  v1::DecideCorrectionRequest decision;
  decision.set_id(store_->corrections().Create("", report).value().id());
  decision.set_state(v1::CORRECTION_STATE_ACCEPTED);
  ASSERT_TRUE(store_->corrections().Decide("", decision).ok());

  enter("first", "2.10", v1::ORIGIN_FITTED);
  enter("refitted", "2.9", v1::ORIGIN_FITTED);
  enter("declared", "2.9", v1::ORIGIN_DECLARED);
  EXPECT_THAT(Present(), ElementsAre(Pair("declared", "code")));
  EXPECT_EQ(Replayed(), Present());
}

TEST_P(StoreTest, AnotherSubmittersResultNeverReplacesMine) {
  Finish(Submit("mine", "a"), "code", v1::OUTCOME_COMPARED, "true");
  Finish(Submit("theirs", "b"), "code", v1::OUTCOME_COMPARED, "forged");
  Finish(Submit("honest", "c"), "code", v1::OUTCOME_COMPARED, "true");
  EXPECT_THAT(Digests(),
              ElementsAre(Pair("honest", "true"), Pair("mine", "true"), Pair("theirs", "forged")));
  EXPECT_EQ(store_->censuses().Count().value().members, 2);
}

TEST_P(StoreTest, NorDoesOneThatCameFirstOrAfterMyTimeout) {
  Finish(Submit("early", "b"), "code", v1::OUTCOME_COMPARED, "forged");
  Finish(Submit("slow", "a"), "code", v1::OUTCOME_TIMED_OUT);
  Finish(Submit("slower", "a"), "other", v1::OUTCOME_TIMED_OUT);
  Finish(Submit("late", "b"), "other", v1::OUTCOME_COMPARED, "forged");
  EXPECT_THAT(Digests(), ElementsAre(Pair("early", "forged"), Pair("late", "forged"),
                                     Pair("slow", ""), Pair("slower", "")));
}

TEST_P(StoreTest, AResultThatChangedLeavesTheOldOneInTheHistory) {
  for (const char* digest : {"old", "new", "new"})
    Finish(Submit("a"), "code", v1::OUTCOME_COMPARED, digest);
  EXPECT_THAT(Digests(/*include_absent=*/true),
              ElementsAre(Pair("a", "new"), Pair("absent", "old")));
}

TEST_P(StoreTest, ANewCrashIsNotHiddenByAnOldResult) {
  Finish(Submit("a"), "code", v1::OUTCOME_COMPARED, "old");
  Finish(Submit("a"), "code", v1::OUTCOME_CRASHED);
  EXPECT_THAT(Digests(/*include_absent=*/true), ElementsAre(Pair("a", ""), Pair("absent", "old")));
}

TEST_P(StoreTest, AnUploadHasALimitOverAllItsFiles) {
  const std::string half(limits::kMiB / 2, 'x');
  const std::string hash = Sha256().Add(half).Finish();
  Files::Upload upload(store_->files(), {.max_bytes = limits::kMiB});
  EXPECT_TRUE(upload.Add(hash, half, true).ok() && upload.Add(hash, half, true).ok());
  EXPECT_THAT(upload.Add(hash, "x", false).message(), HasSubstr("over the limit of 1 MiB"));
}

TEST_P(StoreTest, AnUploadWhoseChunksWereCollectedStoresNoBrokenFile) {
  const std::string start = std::string(1U << 20U, 'a') + std::string(1U << 20U, 'b') + "c";
  const std::vector<std::string> hash = {Sha256().Add(start).Add("end").Finish()};
  Files::Upload upload(store_->files(), {});
  ASSERT_TRUE(upload.Add(hash[0], start, false).ok());
  EXPECT_GT(store_->unused_files().Collect(absl::Now()).value().freed_bytes(), 0);
  ASSERT_TRUE(upload.Add(hash[0], "end", true).ok());
  EXPECT_TRUE(absl::IsUnavailable(upload.Finish().status()));
  EXPECT_THAT(store_->files().Missing("", {hash[0]}).value(), ElementsAre(hash[0]));
}

TEST_P(StoreTest, AJobFinishesOnceAndNotAfterItsCancellation) {
  const int64_t done = Submit("a");
  EXPECT_TRUE(Finish(done, "first"));
  EXPECT_FALSE(Finish(done, "second"));
  const int64_t cancelled = Submit("b");
  ASSERT_TRUE(store_->submissions().End(last_submission_, v1::SUBMISSION_STATE_CANCELLED).ok());
  EXPECT_FALSE(Finish(cancelled, "late"));
  EXPECT_THAT(Present(), ElementsAre(testing::Pair("a", "first")));
}

TEST_P(StoreTest, ATimeoutDoesNotTakeAResultFromOtherSources) {
  Finish(Submit("a"), "code");
  Finish(Submit("b"), "code", v1::OUTCOME_TIMED_OUT);
  EXPECT_EQ(store_->censuses().Get("layer", "").value().census->summary().implementation_count(),
            1);
}

TEST_P(StoreTest, UnfinishedJobsAreThereAfterReopening) {
  const int64_t job = Submit("a");
  store_.reset();
  store_ = OpenStore().value();
  const auto unfinished = store_->submissions().ListUnfinished().value();
  ASSERT_EQ(unfinished.size(), 1);
  EXPECT_THAT(unfinished[0].jobs, ElementsAre(job));
}

TEST_P(StoreTest, AFileExistsOnlyOnceAllOfItMatchedItsHash) {
  const std::vector<std::string> abc = {
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"};
  Files::Upload broken(store_->files(), {});
  ASSERT_TRUE(broken.Add(abc[0], "ab", false).ok());
  EXPECT_FALSE(broken.Finish().ok());
  EXPECT_FALSE(Files::Upload(store_->files(), {}).Add(abc[0], "abd", true).ok());
  EXPECT_THAT(store_->files().Missing("", {abc[0]}).value(), ElementsAre(abc[0]));

  Files::Upload upload(store_->files(), {});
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

TEST_P(StoreTest, ANewerSchemaIsRefused) {
  store_.reset();
  ASSERT_TRUE(
      OpenDatabase()
          ->Write([](Transaction& sql) {
            sql.ExecuteScript(absl::StrCat(
                sql.Spell("PRAGMA user_version", "UPDATE census_schema SET version"), " = 999"));
          })
          .ok());
  EXPECT_THAT(OpenStore().status().message(), HasSubstr("schema version 999"));
}

TEST_P(StoreTest, ARequestIdMakesOneSubmissionHoweverManyAskAtOnce) {
  v1::SubmitRequest request;
  request.set_request_id("once");
  std::vector<std::future<std::string>> ids(8);
  for (auto& id : ids)
    id = std::async(std::launch::async,
                    [&] { return store_->submissions().Create("a", request).value().id(); });
  const std::string first = store_->submissions().Create("a", request).value().id();
  for (auto& id : ids) EXPECT_EQ(id.get(), first);
  request.set_all(true);
  EXPECT_TRUE(absl::IsAlreadyExists(store_->submissions().Create("a", request).status()));
  EXPECT_NE(store_->submissions().Create("b", request).value().id(), first);
}

TEST_P(StoreTest, AWatcherMissesNothingWhileManyFinishAtOnce) {
  std::map<std::string, std::string> model;
  std::vector<std::vector<std::pair<int64_t, std::string>>> lanes(6);
  for (int i = 0; i < 90; ++i) {
    const std::string path = absl::StrCat("file", i % 7);
    lanes.at(i % lanes.size())
        .emplace_back(Submit(path), model[path] = absl::StrCat("code", i % 5));
  }
  std::vector<std::future<void>> writers;
  writers.reserve(lanes.size());
  for (const auto& lane : lanes) {
    writers.push_back(std::async(std::launch::async, [&] {
      for (const auto& [job, code] : lane) EXPECT_TRUE(Finish(job, code));
    }));
  }
  const std::string topic = Events::CensusTopic("Layer");
  std::vector<int64_t> seen;
  for (bool done = false; !done;) {
    done = std::ranges::all_of(writers, [](const auto& writer) {
      return writer.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    for (const auto& event : EventsAfter(topic, seen.empty() ? 0 : seen.back()))
      seen.push_back(event.cursor);
  }
  EXPECT_EQ(seen.size(), EventsAfter(topic).size());
  EXPECT_EQ(Present(), model);
  EXPECT_EQ(Replayed(), model);
}

TEST_P(StoreTest, JobsGetTheirIdsInOrder) {
  std::vector<std::string> paths(70);
  for (size_t i = 0; i < paths.size(); ++i) paths[i] = absl::StrCat(i);
  const std::vector<int64_t> jobs = SubmitAll(paths);
  ASSERT_EQ(jobs.size(), paths.size());
  for (size_t i = 0; i < paths.size(); ++i)
    EXPECT_EQ(store_->submissions().FindJob(jobs[i]).value().value_or(wire::Job()).source().path(),
              paths[i]);
}

TEST_P(StoreTest, AnEventNotifiesItsTopic) {
  const int64_t job = Submit("a");
  const Notifier::Mark mark = store_->notifier().Listen(Events::CensusTopic("Layer"));
  Finish(job, "code");
  EXPECT_TRUE(store_->notifier().Await(mark, absl::Minutes(1)));
}

TEST_P(StoreTest, NamesSortByTheirBytesAndMatchInAnyCase) {
  for (const char* name : {"b", "Élan", "B_2", "a%"})
    ASSERT_TRUE(store_->submissions().FinishJob(Submit(name), ResultOf("code", name)).value());
  const auto names = [&](const std::string& query, const std::string& after) {
    std::vector<std::string> found;
    const auto entries = store_->censuses().List(query, after, "~", 10).value();
    std::ranges::transform(entries, std::back_inserter(found), &v1::CensusEntry::name);
    return found;
  };
  EXPECT_THAT(names("", ""), ElementsAre("B_2", "a%", "b", "Élan"));
  EXPECT_THAT(names("", "a%"), ElementsAre("b", "Élan"));
  EXPECT_THAT(names("B", ""), ElementsAre("B_2", "b"));
  EXPECT_THAT(names("%", ""), ElementsAre("a%"));
  EXPECT_EQ(store_->censuses().Get("éLAN", "").value().census->name(), "Élan");
}

TEST_P(StoreTest, CorrectionsArePagedByNumberAndDecidedOnce) {
  v1::CreateCorrectionRequest report;
  for (int i = 0; i < 11; ++i) ASSERT_TRUE(store_->corrections().Create("", report).ok());
  EXPECT_EQ(store_->corrections().List({}, "", 1).value().at(0).id(), "11");
  EXPECT_EQ(store_->corrections().List({}, "10", 20).value().size(), 9);
  v1::DecideCorrectionRequest decision;
  decision.set_id("ten");
  decision.set_state(v1::CORRECTION_STATE_REJECTED);
  EXPECT_TRUE(absl::IsNotFound(store_->corrections().Decide("", decision).status()));
  decision.set_id("10");
  EXPECT_TRUE(store_->corrections().Decide("", decision).ok());
  decision.set_state(v1::CORRECTION_STATE_ACCEPTED);
  EXPECT_TRUE(absl::IsFailedPrecondition(store_->corrections().Decide("", decision).status()));
}

TEST_P(StoreTest, ATokenHasOneSecretAtATime) {
  const auto holder = [&](const std::string& secret) {
    return store_->tokens().Find(secret).value().token.value_or(v1::Token()).name();
  };
  ASSERT_TRUE(store_->tokens().SetAdmin("old").ok() && store_->tokens().SetAdmin("new").ok());
  EXPECT_THAT((std::vector{holder("old"), holder("new")}), ElementsAre("", "admin"));
  const v1::Token revoked = store_->tokens().Revoke("admin").value();
  EXPECT_EQ(holder("new"), "");
  EXPECT_EQ(holder(store_->tokens().Create(revoked).value().secret()), "admin");
  EXPECT_TRUE(absl::IsAlreadyExists(store_->tokens().Create(revoked).status()));
}

}  // namespace
}  // namespace census
