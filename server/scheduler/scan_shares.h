// Splits the scan of a large repository, so that no worker idles while one parses.

#pragma once

#include <vector>

#include "census/v1/service.pb.h"
#include "server/core/messages.h"

namespace census {

// At least 1, and at most `workers`.
int CountShares(const v1::SubmitRequest& request, int workers);

wire::ScanRequest ShareOf(const v1::SubmitRequest& request, int share, int share_count);

// What one scan of all files would have found. Requires every share.
wire::Scanned MergeShares(std::vector<wire::Scanned> shares);

}  // namespace census
