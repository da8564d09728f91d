// From probes to a family's id, and from members to families.

#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "server/core/messages.h"

namespace census {

// Gives a compared member its probes, its findings, and its family or the reason for having none.
// Requires probes whose outputs are valid and hold an array.
void RecordProbing(const wire::Probing& probing, wire::Result& result);

// The id of the family that has these digests.
std::string FamilyOf(const v1::Portrait& portrait);

// For the members of one bucket. One that refuses some sizes, as an archive does, gets the family
// of those that take all and agree with it, if there is just one.
void JoinFamilies(std::span<wire::Result> members);

// By the ids of their members.
using Portraits = std::map<std::string, v1::Portrait>;

// Of a bucket that has its clusters. Largest first, and then by id.
std::vector<v1::Family> AssembleFamilies(const v1::Bucket& bucket, const Portraits& portraits);

}  // namespace census
