// Decides what a new result does to the member that is stored under its id.
//
// The id comes from the code and the arguments, but the same code may give another result under
// another runtime, and a job may lie about both its arguments and its output. So a result that
// disagrees becomes a member of its own. The old one stays, and nobody alters another's entry.

#pragma once

#include <optional>
#include <string>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// One run gave both, by way of the cache.
bool IsSameRun(const wire::Result& a, const wire::Result& b);

// Makes `result` what is to be stored, and returns what is stored under its final id now.
std::optional<wire::Result> Reconcile(Transaction& sql, const std::string& submitter,
                                      wire::Result& result);

}  // namespace census
