// Groups members into clusters, buckets and a census. The result doesn't depend on their order.

#pragma once

#include <string>
#include <vector>

#include "server/core/messages.h"

namespace census {

// Requires one or more members, all of one cluster.
v1::Cluster AssembleCluster(std::vector<wire::Result> members);

v1::Census AssembleCensus(const v1::CensusEntry& entry, std::vector<wire::Result> members);

// With up to `size` members, those whose ids come next after `after_id`, and the groups that they
// are in. Sets `last_id` if more follow.
v1::Census PageOfCensus(const v1::Census& whole, const std::string& after_id, int size,
                        std::string& last_id);

}  // namespace census
