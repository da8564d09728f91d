// A member's *places* are the paths and lines in its failure, its findings and their scripts. They
// are those of the one source that ran, although sources at other paths may share the member.

#pragma once

#include <span>

#include "server/core/messages.h"

namespace census {

bool HasPlaces(const v1::Member& member);

// Whether every place is in the files of `source`.
bool PlacesAreIn(const v1::Member& member, const wire::Implementation& source);

// Moves each place into the files of `source`, or drops it if there is no telling where it is
// there. `others` are further sources of the member, among which may be the one that ran.
void MovePlaces(const wire::Implementation& source, std::span<const wire::Implementation> others,
                v1::Member& member);

}  // namespace census
