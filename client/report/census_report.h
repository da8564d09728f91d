#pragma once

#include <string>

#include "census/v1/service.pb.h"
#include "client/report/document.h"

namespace census::client {

// Both return all that the command prints.
std::string CensusReport(const v1::Census& census, Format format);

std::string ListReport(const v1::ListCensusesResponse& list, Format format);

}  // namespace census::client
