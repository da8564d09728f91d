#pragma once

#include <string>

#include "census/v1/census.pb.h"

namespace census {

// The name of the known reference that has the member's family, and agrees with it at the other
// sizes that both accept. Empty if there is none. The references are in server/catalogue.
std::string ReferenceOf(const v1::Member& member);

}  // namespace census
