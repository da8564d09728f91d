// A member's code, as one of its copies has it, and what became of its earlier copies.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// Tells one source of a member from its others.
std::string CopyId(const v1::Member& member, const v1::Source& source);

// The job of the source with that CopyId. Without one, of the source that the member's own line
// numbers fit best. Nothing if all its submissions have been deleted.
std::optional<wire::Job> FindCopy(Transaction& sql, const wire::Result& result,
                                  const std::string& copy_id);

// The ids of the other members that its former sources hold now. Twenty at most.
std::vector<std::string> FindSuccessors(Transaction& sql, const std::string& member_id);

}  // namespace census
