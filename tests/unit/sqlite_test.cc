#include "server/store/sql/sqlite.h"

#include <gmock/gmock.h>

#include "server/store/schema.h"
#include "server/store/store.h"
#include "tests/unit/scratch_test.h"

namespace census {
namespace {

using testing::HasSubstr;
using testing::Pair;

using SqliteTest = ScratchTest;

TEST_F(SqliteTest, AMigrationThatFailsChangesNothing) {
  const auto database = OpenSqlite(folder_ / "old.db").value();
  // The schema creates this table last, and so fails after all the others.
  ASSERT_TRUE(
      database->Write([](Transaction& sql) { sql.ExecuteScript("CREATE TABLE tokens (x)"); }).ok());
  EXPECT_FALSE(Migrate(*database).ok());
  const auto state = [](Transaction& sql) {
    return std::pair(sql.Integer("PRAGMA user_version"),
                     sql.Integer("SELECT count(*) FROM sqlite_schema"));
  };
  EXPECT_THAT(database->Read(state).value(), Pair(0, 1));
}

TEST_F(SqliteTest, VersionOneIsRefused) {
  const auto mark = [](Transaction& sql) { sql.ExecuteScript("PRAGMA user_version = 1"); };
  ASSERT_TRUE(OpenSqlite(Store::FileIn(folder_)).value()->Write(mark).ok());
  const absl::Status refusal = Store::Open(folder_).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(refusal));
  EXPECT_THAT(refusal.message(), HasSubstr("version 1, and this censusd knows only 3. No release"));
}

TEST_F(SqliteTest, ASecondServerIsRefused) {
  const auto first = Store::Open(folder_).value();
  EXPECT_THAT(Store::Open(folder_).status().message(), HasSubstr("another censusd"));
}

TEST_F(SqliteTest, AFullDiskRollsTheWholeTransactionBack) {
  const auto database = OpenSqlite(folder_ / "small.db").value();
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

}  // namespace
}  // namespace census
