// Keeps a member's places (core/places.h) in the files of a source that holds it.

#pragma once

#include <span>
#include <string>

#include "server/core/messages.h"
#include "server/store/sql/database.h"

namespace census {

// If they are in no current source's files, moves them to the newest. A member that has no current
// source goes by its earlier ones. `erased` are sources whose rows are gone.
void KeepPlacesWithAHolder(Transaction& sql, const std::string& member_id,
                           std::span<const wire::Implementation> erased = {});

// The member with its places in the files of the source that has this key.
v1::Member AsHeldBy(Transaction& sql, const std::string& source_key, v1::Member member);

}  // namespace census
