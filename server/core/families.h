// From probes to a family's id, and from members to families.

#pragma once

#include <vector>

#include "server/core/messages.h"

namespace census {

// Gives a compared member its probes, its findings, and its family or the reason for having none.
// Requires probes whose outputs are valid and hold an array.
void RecordProbing(const wire::Probing& probing, wire::Result& result);

// Of a bucket that has its clusters. Sorted by id.
std::vector<v1::Family> AssembleFamilies(const v1::Bucket& bucket);

}  // namespace census
