// Changes which members the censuses have, and which sources hold them.
//
// Of the rows of one source, those from its newest submission are present, whichever finished
// first. A member is present while a present source holds it, unless it has been withdrawn.

#pragma once

#include <string>

#include "census/v1/correction.pb.h"
#include "server/core/messages.h"
#include "server/store/database.h"
#include "server/store/events.h"

namespace census {

std::string SourceKey(const std::string& census, const std::string& battery,
                      const v1::Source& source);

// Each change appends its events in the caller's transaction.
class Membership {
 public:
  explicit Membership(Events& events) : events_(events) {}

  // Records a job's result, and supersedes what its source held before. Returns the member's id.
  std::string Enter(Transaction& sql, int64_t submission, const wire::Job& job,
                    wire::Result result);

  // Undoes all that a submission entered. What it superseded is present again.
  void Remove(Transaction& sql, int64_t submission);

  void Withdraw(Transaction& sql, const std::string& member_id);

  // Aborts with FAILED_PRECONDITION if the change applies to no source.
  static void ChangePaper(Transaction& sql, const std::string& member_id,
                          const v1::PaperChange& change);

 private:
  void Announce(Transaction& sql, v1::ChangeKind kind, v1::Member member, const v1::Source& source,
                bool membership_changed);
  void Reinstate(Transaction& sql, const std::string& source_key);
  // Returns whether the source holds this very member already.
  bool Supersede(Transaction& sql, const std::string& source_key, int64_t submission,
                 const std::string& member_id);

  Events& events_;
};

}  // namespace census
