#include "server/store/backfill.h"

#include <map>
#include <set>

#include <absl/strings/str_join.h>

#include "census/v1/service.pb.h"
#include "server/core/findings.h"
#include "server/core/messages.h"
#include "server/core/papers.h"
#include "server/store/erasure.h"
#include "server/store/files.h"

namespace census {
namespace {

// PostgreSQL sends all of an answer at once, so each table is read by its keys.
std::vector<int64_t> NumbersOf(Transaction& sql, std::string_view query) {
  std::vector<int64_t> numbers;
  for (Rows rows = sql.Query(query); rows.Next();) numbers.push_back(rows.Integer(0));
  return numbers;
}

int64_t SizeOf(Transaction& sql, const std::string& sha256) {
  int64_t size = 0;
  Rows file = sql.Query("SELECT chunks FROM files WHERE sha256 = ?", sha256);
  if (!file.Next()) return size;
  for (const std::string& chunk : SplitHashes(file.Text(0)))
    size += sql.Integer("SELECT max(length(data)) FROM chunks WHERE sha256 = ?", chunk);
  return size;
}

// Nothing says which of its files an earlier submission needs, so it keeps them all.
void FillFromRequest(Transaction& sql, int64_t number) {
  std::string submitter;
  v1::SubmitRequest request;
  for (Rows rows = sql.Query("SELECT submitter, request FROM submissions "
                             "JOIN requests ON requests.submission = number WHERE number = ?",
                             number);
       rows.Next();) {
    submitter = rows.Text(0);
    request = rows.Parse<v1::SubmitRequest>(1);
  }
  std::set<std::string> needed;
  for (const v1::Repository& repository : request.repositories()) {
    sql.Execute("INSERT INTO repositories VALUES (?, ?, '') ON CONFLICT DO NOTHING", submitter,
                repository.name());
    for (const v1::File& file : repository.files()) needed.insert(file.sha256());
  }
  sql.Execute("UPDATE requests SET needed = ? WHERE submission = ?", absl::StrJoin(needed, ""),
              number);
  for (const std::string& sha256 : Files::Missing(sql, submitter, std::move(needed))) {
    sql.Execute("INSERT INTO uploads VALUES (?, ?, ?, 0, 1)", submitter, sha256,
                SizeOf(sql, sha256));
  }
}

void FillFromSources(Transaction& sql, int64_t number) {
  // By key and member.
  std::map<std::pair<std::string, std::string>, v1::Source> sources;
  for (Rows rows =
           sql.Query("SELECT key, member, source FROM sources WHERE submission = ?", number);
       rows.Next();) {
    sources[{rows.Text(0), rows.Text(1)}] = rows.Parse<v1::Source>(2);
  }
  for (const auto& [row, source] : sources) {
    sql.Execute(
        "UPDATE sources SET ref = ?, paper = ? WHERE key = ? AND submission = ? AND member = ?",
        source.ref(), PaperKey(source.paper().id()), row.first, number, row.second);
  }
}

void FillFromMembers(Transaction& sql) {
  for (std::string last;;) {
    const auto result =
        sql.Find<wire::Result>("SELECT result FROM members WHERE id > ? ORDER BY id LIMIT 1", last);
    if (!result) return;
    last = result->member().id();
    sql.Execute("UPDATE probe_values SET code_sha = ? WHERE id = ?", result->member().code_sha(),
                result->probe_values_id());
    if (const int64_t bits = FindingBits(result->member()); bits != 0)
      sql.Execute("UPDATE members SET findings = ? WHERE id = ?", bits, last);
  }
}

// More spellings of an id now have one key. Of two titles that meet there, the later import wins.
void RekeyPapers(Transaction& sql) {
  // By number.
  std::map<int64_t, std::string> keys;
  for (Rows rows = sql.Query("SELECT number, key, paper FROM papers"); rows.Next();) {
    if (std::string key = PaperKey(rows.Parse<v1::Paper>(2).id()); key != rows.Text(1))
      keys[rows.Integer(0)] = std::move(key);
  }
  for (const auto& [number, key] : keys) {
    sql.Execute("DELETE FROM papers WHERE key = ? AND number < ?", key, number);
    sql.Execute(
        "UPDATE papers SET key = ?1 WHERE number = ?2 "
        "AND NOT EXISTS (SELECT 1 FROM papers WHERE key = ?1)",
        key, number);
  }
}

}  // namespace

void BackfillSecondStep(Transaction& sql) {
  for (const int64_t number : NumbersOf(sql, "SELECT number FROM submissions")) {
    FillFromRequest(sql, number);
    FillFromSources(sql, number);
  }
  FillFromMembers(sql);
  RekeyPapers(sql);
  EraseTracesOfDeleted(sql);
}

}  // namespace census
