// Says in words what a computation is, and how it differs from another.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/core/messages.h"

namespace census {

// Its reference's name. Or else that of its nearest reference and how it differs, or its steps.
std::string Describe(const v1::Portrait& portrait);

// Of those whose steps it has too. Nothing if none is near.
std::optional<v1::Likeness> NearestReference(const v1::Portrait& portrait);

v1::Likeness LikenessTo(const v1::Family& family, const v1::Portrait& portrait);

// As in MatchResponse. Each of `members` stands for its family.
std::vector<v1::Likeness> Neighbours(const v1::Portrait& portrait,
                                     std::span<const wire::Result> members);

}  // namespace census
