#pragma once

#include <string>

#include "census/v1/service.pb.h"
#include "client/report/document.h"

namespace census::client {

// The members that agree with the caller's code, or else what is nearest to it.
std::string MatchReport(const v1::MatchResponse& match, Format format);

}  // namespace census::client
