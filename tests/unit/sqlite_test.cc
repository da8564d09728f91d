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
