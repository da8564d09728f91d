#include "server/store/surveys.h"

#include "proto/support/sha256.h"

namespace census {
namespace {

void AddRuledOut(Transaction& sql, int64_t submission, const Lineage& lineage,
                 const wire::Survey& survey, bool present, std::vector<Entry>& entries) {
  for (Rows rows = sql.Query("SELECT key, submission, member, source FROM sources "
                             "WHERE repository = ? AND ref = ? AND present = ? AND submission < ?",
                             lineage.repository, lineage.ref, present, submission);
       rows.Next();) {
    auto source = rows.Parse<v1::Source>(3);
    if (source.submitter() != lineage.submitter || !IsGone(source, survey)) continue;
    Rows member = sql.Query("SELECT census FROM members WHERE id = ?", rows.Text(2));
    member.Next();
    entries.push_back({.key = rows.Text(0),
                       .submission = rows.Integer(1),
                       .member_id = rows.Text(2),
                       .census = member.Text(0),
                       .source = std::move(source)});
  }
}

}  // namespace

std::string LockOf(const Lineage& lineage) {
  return HashOf({lineage.submitter, lineage.repository, lineage.ref});
}

void SaveSurvey(Transaction& sql, int64_t submission, const Lineage& lineage,
                const wire::Survey& survey) {
  sql.Execute("INSERT INTO surveys VALUES (?, ?, ?, ?, ?)", lineage.submitter, lineage.repository,
              lineage.ref, submission, survey);
}

std::vector<Entry> FindGone(Transaction& sql, int64_t submission, const Lineage& lineage,
                            const wire::Survey& survey) {
  std::vector<Entry> gone;
  AddRuledOut(sql, submission, lineage, survey, /*present=*/true, gone);
  return gone;
}

bool IsRetired(Transaction& sql, int64_t submission, const v1::Source& source) {
  for (Rows rows =
           sql.Query("SELECT survey FROM surveys "
                     "WHERE submitter = ? AND repository = ? AND ref = ? AND submission > ?",
                     source.submitter(), source.repository(), source.ref(), submission);
       rows.Next();) {
    if (IsGone(source, rows.Parse<wire::Survey>(0))) return true;
  }
  return false;
}

std::vector<Entry> EraseSurveys(Transaction& sql, int64_t submission) {
  std::vector<Entry> freed;
  for (Rows rows =
           sql.Query("SELECT submitter, repository, ref, survey FROM surveys WHERE submission = ?",
                     submission);
       rows.Next();) {
    AddRuledOut(sql, submission,
                {.submitter = rows.Text(0), .repository = rows.Text(1), .ref = rows.Text(2)},
                rows.Parse<wire::Survey>(3), /*present=*/false, freed);
  }
  sql.Execute("DELETE FROM surveys WHERE submission = ?", submission);
  return freed;
}

}  // namespace census
