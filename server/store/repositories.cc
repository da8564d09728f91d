#include "server/store/repositories.h"

#include <absl/strings/str_cat.h>

namespace census {
namespace {

// Takes the submitter, and the repository's name.
constexpr std::string_view kOwnSources =
    " FROM sources JOIN submissions ON number = sources.submission "
    "WHERE submitter = ? AND repository = ?";

void AddRefs(Transaction& sql, const std::string& submitter, v1::RepositoryEntry& entry) {
  for (Rows refs = sql.Query(absl::StrCat("SELECT ref, count(*)", kOwnSources,
                                          " AND present = 1 GROUP BY ref ORDER BY ref"),
                             submitter, entry.name());
       refs.Next();) {
    v1::RepositoryEntry::Ref& ref = *entry.add_refs();
    ref.set_name(refs.Text(0));
    ref.set_source_count(static_cast<int>(refs.Integer(1)));
    for (Rows rows =
             sql.Query(absl::StrCat("SELECT source", kOwnSources,
                                    " AND ref = ? AND present = 1 ORDER BY number DESC LIMIT 32"),
                       submitter, entry.name(), ref.name());
         rows.Next();) {
      const auto source = rows.Parse<v1::Source>(0);
      if (ref.paths().empty()) ref.set_commit(source.commit());
      ref.add_paths(source.path());
    }
  }
}

}  // namespace

void Repositories::Register(Transaction& sql, const std::string& submitter,
                            const v1::Repository& repository) {
  sql.Execute("INSERT INTO repositories VALUES (?, ?, '') ON CONFLICT DO NOTHING", submitter,
              repository.name());
  if (repository.identity().empty() ||
      sql.Execute("UPDATE repositories SET identity = ?1 WHERE submitter = ?2 AND name = ?3 "
                  "AND (identity IN ('', ?1) OR ?4 = 1) RETURNING 1",
                  repository.identity(), submitter, repository.name(), repository.takes_name())) {
    return;
  }
  Abort(absl::AlreadyExistsError(
      absl::StrCat("another of your repositories has the name '", repository.name(), "'")));
}

void Repositories::ForgetIfUnused(Transaction& sql, const std::string& submitter,
                                  const std::string& name) {
  if (sql.Execute(absl::StrCat("SELECT 1", kOwnSources, " LIMIT 1"), submitter, name) ||
      sql.Execute("SELECT 1 FROM submissions WHERE submitter = ? AND ended = 0", submitter)) {
    return;
  }
  sql.Execute("DELETE FROM repositories WHERE submitter = ? AND name = ?", submitter, name);
}

absl::StatusOr<std::vector<v1::RepositoryEntry>> Repositories::List(
    const std::string& submitter, const v1::ListRepositoriesRequest& query,
    const std::string& after_name, int limit) {
  return database_.Read([&](Transaction& sql) {
    const bool takes_all = query.names().empty() && query.identities().empty();
    std::vector<v1::RepositoryEntry> entries;
    for (Rows rows = sql.Query(
             absl::StrCat(
                 "SELECT name, identity FROM repositories WHERE submitter = ? AND name > ? "
                 "AND (? = 1 OR name",
                 sql.InList("?"), " OR identity", sql.InList("?"), ") ORDER BY name LIMIT ?"),
             submitter, after_name, takes_all,
             JsonList({query.names().begin(), query.names().end()}),
             JsonList({query.identities().begin(), query.identities().end()}), limit);
         rows.Next();) {
      v1::RepositoryEntry& entry = entries.emplace_back();
      entry.set_name(rows.Text(0));
      entry.set_identity(rows.Text(1));
      AddRefs(sql, submitter, entry);
    }
    return entries;
  });
}

}  // namespace census
