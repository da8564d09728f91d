// Groups members into clusters, buckets and a census. The result doesn't depend on their order.

#pragma once

#include <vector>

#include "server/core/messages.h"

namespace census {

inline constexpr std::string_view kCaveat =
    "Agreement on these inputs is not equivalence. Nothing here says which computation a paper "
    "intended, and nothing reproduces a paper's results.";

// Requires one or more members, all of one cluster.
v1::Cluster AssembleCluster(std::vector<wire::Result> members);

v1::Census AssembleCensus(const v1::CensusEntry& entry, std::vector<wire::Result> members);

}  // namespace census
