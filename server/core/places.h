// A member's *places* are the paths and lines in its failure, its findings and their scripts. They
// are those of the one source that ran, although sources at other paths may share the member.

#pragma once

#include <set>
#include <span>
#include <string_view>
#include <tuple>

#include "server/core/messages.h"

namespace census {

// A path, a number, and the text without its indentation.
using Line = std::tuple<std::string_view, int, std::string_view>;

// Of its definition and its helpers. They refer to `source`.
std::set<Line> LinesOf(const wire::Implementation& source);

// Gives a result that has a portrait its description, with the lines of `source`. A step's line is
// found by its text, since the run may have been that of another copy.
void DescribeAs(const wire::Implementation& source, wire::Result& result);

inline bool HasSteps(const wire::Result& result) { return !result.portrait().steps().empty(); }

// Whether DescribeAs would leave every line where it is.
bool StepsAreIn(const wire::Result& result, const wire::Implementation& source);

bool HasPlaces(const v1::Member& member);

// Whether every place is in the files of `source`.
bool PlacesAreIn(const v1::Member& member, const wire::Implementation& source);

// Moves each place into the files of `source`, or drops it if there is no telling where it is
// there. `others` are further sources of the member, among which may be the one that ran.
void MovePlaces(const wire::Implementation& source, std::span<const wire::Implementation> others,
                v1::Member& member);

}  // namespace census
