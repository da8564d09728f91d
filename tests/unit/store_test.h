#pragma once

#include <cstdlib>
#include <map>

#include <absl/strings/str_cat.h>

#include "server/core/result.h"
#include "server/store/sql/sqlite.h"
#include "server/store/store.h"
#include "tests/unit/scratch_test.h"

namespace census {

// A test with an empty store of either kind. tests/e2e/postgres.py provides the PostgreSQL.
class StoreTest : public ScratchTest, public testing::WithParamInterface<Dialect> {
 public:
  static std::string NameOf(const testing::TestParamInfo<Dialect>& info) {
    return info.param == Dialect::kSqlite ? "Sqlite" : "Postgres";
  }

 protected:
  void SetUp() override {
    if (GetParam() == Dialect::kPostgres) {
      const char* url = std::getenv("CENSUS_TEST_POSTGRES");
      if (url == nullptr) GTEST_SKIP() << "run it under tests/e2e/postgres.py";
      const std::string schema = "s" + Sha256().Add(folder_.string()).Finish().substr(0, 16);
      postgres_.url = absl::StrCat(url, "&options=-csearch_path%3D", schema);
      const auto create = [&](Transaction& sql) { sql.ExecuteScript("CREATE SCHEMA " + schema); };
      ASSERT_EQ(OpenDatabase()->Write(create), absl::OkStatus());
    }
    store_ = OpenStore().value();
  }

  absl::StatusOr<std::unique_ptr<Store>> OpenStore() const {
    return GetParam() == Dialect::kSqlite ? Store::Open(folder_) : Store::Join(postgres_);
  }

  std::unique_ptr<Database> OpenDatabase() const {
    return (GetParam() == Dialect::kSqlite ? OpenSqlite(Store::FileIn(folder_))
                                           : OpenPostgres(postgres_))
        .value();
  }

  // Starts a submission of these sources, and returns its jobs.
  std::vector<int64_t> SubmitAll(const std::vector<std::string>& paths,
                                 const std::string& submitter = "",
                                 const v1::SubmitRequest& request = {}) {
    last_submission_ = store_->submissions().Create(submitter, request).value().id();
    std::vector<wire::Job> jobs;
    for (const std::string& path : paths) {
      v1::Source& source = *jobs.emplace_back().mutable_source();
      source.set_submitter(submitter);
      source.set_path(path);
      source.set_submission_id(last_submission_);
    }
    return store_->submissions()
        .Start(last_submission_, jobs, {}, {})
        .value()
        .value_or(std::vector<int64_t>());
  }

  int64_t Submit(const std::string& path, const std::string& submitter = "") {
    return SubmitAll({path}, submitter).at(0);
  }

  static wire::Result ResultOf(const std::string& code, const std::string& census = "Layer") {
    wire::Implementation implementation;
    implementation.set_census(census);
    implementation.set_code_sha(code);
    wire::Result result;
    result.mutable_member()->set_outcome(v1::OUTCOME_COMPARED);
    EnterInCensus(implementation, {}, *result.mutable_member());
    return result;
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

  std::vector<Events::Event> EventsAfter(const std::string& topic, int64_t cursor = 0) {
    std::vector<Events::Event> all;
    while (true) {
      const auto more =
          store_->events().After(topic, all.empty() ? cursor : all.back().cursor).value();
      if (more.empty()) return all;
      all.insert(all.end(), more.begin(), more.end());
    }
  }

  // As Present, as a watcher would have it.
  std::map<std::string, std::string> Replayed() {
    std::map<std::string, std::string> present;
    for (const Events::Event& stored : EventsAfter(Events::CensusTopic("Layer"))) {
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

  PostgresOptions postgres_;
  std::unique_ptr<Store> store_;
  std::string last_submission_;
};

}  // namespace census
