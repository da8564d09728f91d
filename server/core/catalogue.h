// The known references, from server/catalogue.

#pragma once

#include <span>
#include <string_view>

#include "census/v1/census.pb.h"

namespace census {

struct Reference {
  std::string_view name;
  // In ReferenceSource().
  std::string_view symbol;
  v1::Portrait portrait;
};

std::span<const Reference> References();

// The Python file that defines them all.
std::string_view ReferenceSource();

// The reference that it agrees with wherever it runs, or null. So an archive, or a class of one
// fixed width, is still known for what it is.
const Reference* ReferenceFor(const v1::Portrait& portrait);

}  // namespace census
