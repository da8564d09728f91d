// Changes which members the censuses have, and which sources hold them.
//
// Of the rows of one source, those from its newest submission are present, whichever finished
// first, unless a later survey found the source gone. A member is present while a present source
// holds it, unless it has been withdrawn.
//
// Each change appends its events in the caller's transaction, which holds the census's lock.

#pragma once

#include <string>

#include "census/v1/correction.pb.h"
#include "server/core/messages.h"
#include "server/store/sql/database.h"
#include "server/store/surveys.h"

namespace census {

std::string SourceKey(const std::string& census, const std::string& battery,
                      const v1::Source& source);

// Records a job's result, and supersedes what its source held before. Returns the member's id.
std::string EnterMember(Transaction& sql, int64_t submission, const wire::Job& job,
                        wire::Result result);

// For a present entry that a survey found gone.
void RetireEntry(Transaction& sql, const Entry& entry);

// Undoes all that a submission entered. What it superseded or retired is present again.
void RemoveEntries(Transaction& sql, int64_t submission);

// With its kin. Aborts with FAILED_PRECONDITION if none of them is in the census.
void WithdrawMember(Transaction& sql, const std::string& member_id);

// Aborts with FAILED_PRECONDITION if the change applies to no source.
void ChangePaper(Transaction& sql, const std::string& member_id, const v1::PaperChange& change);

}  // namespace census
