#pragma once

#include "census/v1/service.pb.h"
#include "server/store/sql/database.h"

namespace census {

// Erases a submission and all that quotes it: results, events, cached work and files. What another
// submission shares with it stays. Requires the only writer.
void EraseSubmission(Transaction& sql, int64_t number, const v1::Submission& submission,
                     const v1::SubmitRequest& request);

// The same for the submissions that the first release deleted, which left their events and results.
void EraseTracesOfDeleted(Transaction& sql);

}  // namespace census
