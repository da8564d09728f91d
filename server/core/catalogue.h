// The known references, from server/catalogue.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "census/v1/census.pb.h"

namespace census {

struct Reference {
  std::string_view name;
  // In ReferenceSource().
  std::string_view symbol;
  std::string_view family;
  // For each of the other sizes, a digest, or "-" if it refuses them.
  std::vector<std::string_view> digests;
};

std::span<const Reference> References();

// The Python file that defines them all.
std::string_view ReferenceSource();

// The name of the reference that has the member's family, and agrees with it at the other sizes
// that both accept. Empty if there is none.
std::string ReferenceOf(const v1::Member& member);

}  // namespace census
