// Groups members into clusters, buckets and a census. The result doesn't depend on their order.

#pragma once

#include <vector>

#include "server/core/messages.h"

namespace census {

// Requires one or more members, all of one cluster.
v1::Cluster AssembleCluster(std::vector<wire::Result> members);

v1::Census AssembleCensus(const v1::CensusEntry& entry, std::vector<wire::Result> members);

}  // namespace census
