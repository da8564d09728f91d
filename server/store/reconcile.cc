#include "server/store/reconcile.h"

#include "server/core/result.h"
#include "server/store/rows.h"

namespace census {
namespace {

// Whether `result` is what `fuller` would be under a tighter limit.
bool IsCutShort(const wire::Result& result, const wire::Result& fuller) {
  const v1::Member& member = result.member();
  if (member.outcome() == v1::OUTCOME_TIMED_OUT || member.outcome() == v1::OUTCOME_OUT_OF_MEMORY)
    return true;
  return result.incomplete() && member.output().digest() == fuller.member().output().digest();
}

bool IsHeldByAnother(Transaction& sql, const std::string& member_id, const std::string& submitter) {
  return sql.Execute(
      "SELECT 1 FROM sources JOIN submissions ON number = sources.submission "
      "WHERE member = ? AND present = 1 AND submitter != ? LIMIT 1",
      member_id, submitter);
}

bool WasEnteredBy(Transaction& sql, const std::string& member_id, const std::string& submitter) {
  return sql.Execute(
      "SELECT 1 FROM sources JOIN submissions ON number = sources.submission "
      "WHERE member = ? AND submitter = ? LIMIT 1",
      member_id, submitter);
}

}  // namespace

bool IsSameRun(const wire::Result& a, const wire::Result& b) {
  return a.probe_values_id() != 0 && a.probe_values_id() == b.probe_values_id();
}

std::optional<wire::Result> Reconcile(Transaction& sql, const std::string& submitter,
                                      wire::Result& result) {
  const std::string id = result.member().id();
  std::optional<wire::Result> known = FindMember(sql, id);
  if (!known) return known;

  // Its result went with a deleted submission.
  if (known->member().outcome() == v1::OUTCOME_UNSPECIFIED) {
    result.mutable_member()->set_withdrawn(known->member().withdrawn());
    return known;
  }
  // A tight time limit takes no result away.
  if (IsSameRun(*known, result) ||
      (IsCutShort(result, *known) && !HitALimit(*known) && WasEnteredBy(sql, id, submitter))) {
    result = *known;
    return known;
  }
  result.mutable_member()->set_withdrawn(known->member().withdrawn());
  // What a limit caused is not worth keeping.
  if (IsCutShort(*known, result) && !IsHeldByAnother(sql, id, submitter)) return known;

  const std::string behaviour = BehaviourOf(result.member());
  if (behaviour != BehaviourOf(known->member())) {
    result.mutable_member()->set_id(VariantId(id, behaviour));
    known = FindMember(sql, result.member().id());
    if (!known) return known;
    if (known->member().withdrawn()) result.mutable_member()->set_withdrawn(true);
  }
  // They agree. The newer has the current line numbers, which only a sole holder may put in place.
  if (IsHeldByAnother(sql, result.member().id(), submitter)) result = *known;
  return known;
}

}  // namespace census
