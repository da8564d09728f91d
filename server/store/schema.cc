#include "server/store/schema.h"

#include <absl/strings/str_cat.h>

#include "server/core/status_macros.h"
#include "server/store/backfill.h"
#include "server/store/postgres_schema.h"
#include "server/store/sqlite_schema.h"

namespace census {
namespace {

struct Schema {
  int64_t newest() const { return first + std::ssize(steps) - 1; }

  // The version that the first step makes from nothing.
  int64_t first;
  std::span<const char* const> steps;
};

Schema SchemaOf(const Transaction& sql) {
  if (sql.dialect() == Dialect::kSqlite)
    return {.first = kFirstSqliteVersion, .steps = kSqliteSteps};
  return {.first = 1, .steps = kPostgresSteps};
}

int64_t StoredVersion(Transaction& sql) {
  if (sql.dialect() == Dialect::kSqlite) return sql.Integer("PRAGMA user_version");
  const bool exists = sql.Execute(
      "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = "
      "'census_schema'");
  return exists ? sql.Integer("SELECT version FROM census_schema") : 0;
}

// Those that the store has yet to take.
std::span<const char* const> StepsAhead(Transaction& sql) {
  const Schema schema = SchemaOf(sql);
  const int64_t version = StoredVersion(sql);
  if (version == 0) return schema.steps;
  if (version >= schema.first && version <= schema.newest())
    return schema.steps.last(schema.newest() - version);
  Abort(absl::FailedPreconditionError(absl::StrCat(
      "the store has schema version ", version, ", and this censusd knows only ", schema.newest(),
      version < schema.first ? ". No release wrote it. Move it away, and submit its code again."
                             : ". Use the newer censusd that wrote it.")));
}

}  // namespace

absl::StatusOr<bool> NeedsMigration(Database& database) {
  return database.Read([](Transaction& sql) { return !StepsAhead(sql).empty(); });
}

absl::Status Migrate(Database& database) {
  // A current store is not written to, so that it opens on a full disk and holds up no replica.
  ASSIGN_OR_RETURN(const bool is_old, NeedsMigration(database));
  if (!is_old) return absl::OkStatus();
  return database.Write([](Transaction& sql) {
    for (const char* const& step : StepsAhead(sql)) {
      sql.ExecuteScript(step);
      if (&step == &SchemaOf(sql).steps[1]) BackfillSecondStep(sql);
    }
    sql.ExecuteScript(
        absl::StrCat(sql.Spell("PRAGMA user_version = ", "UPDATE census_schema SET version = "),
                     SchemaOf(sql).newest()));
  });
}

}  // namespace census
