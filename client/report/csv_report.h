// CSV as in RFC 4180. A cell that a spreadsheet would take for a formula starts with an apostrophe.

#pragma once

#include <string>

#include "census/v1/service.pb.h"

namespace census::client {

// Both have a row for each source.
std::string MembersCsv(const google::protobuf::RepeatedPtrField<v1::Member>& members);
std::string CensusesCsv(const v1::CensusSet& set);

std::string ListCsv(const v1::ListCensusesResponse& list);

}  // namespace census::client
