#include "server/store/paper_changes.h"

#include <map>

#include "server/store/membership.h"

namespace census {
namespace {

// By id.
using Changes = std::map<int64_t, v1::PaperChange>;

void AddThoseMadeTo(Transaction& sql, const std::string& source_key, Changes& changes) {
  for (Rows rows = sql.Query("SELECT id, change, source FROM sources "
                             "JOIN paper_changes USING (member) WHERE key = ?",
                             source_key);
       rows.Next();) {
    // A row that had left the member before the change still has its own paper.
    auto change = rows.Parse<v1::PaperChange>(1);
    if (rows.Parse<v1::Source>(2).paper().id() == change.paper().id())
      changes[rows.Integer(0)] = std::move(change);
  }
}

}  // namespace

bool ApplyPaperChange(const v1::PaperChange& change, v1::Source& source) {
  if (!change.repository().empty() && change.repository() != source.repository()) return false;
  source.clear_paper();
  if (!change.paper().id().empty()) *source.mutable_paper() = change.paper();
  return true;
}

v1::Source WithCorrectedPaper(Transaction& sql, const v1::Member& member,
                              std::span<const v1::Member> kin, v1::Source source) {
  Changes changes;
  for (const v1::Member& one : kin) {
    for (Rows rows = sql.Query("SELECT id, change FROM paper_changes WHERE member = ?", one.id());
         rows.Next();) {
      changes[rows.Integer(0)] = rows.Parse<v1::PaperChange>(1);
    }
  }
  for (Rows batteries = sql.Query("SELECT battery FROM censuses WHERE name = ? "
                                  "AND EXISTS (SELECT 1 FROM paper_changes)",
                                  member.census());
       batteries.Next();) {
    AddThoseMadeTo(sql, SourceKey(member.census(), batteries.Text(0), source), changes);
  }
  for (const auto& [_, change] : changes) ApplyPaperChange(change, source);
  return source;
}

}  // namespace census
