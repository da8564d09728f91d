#pragma once

#include <span>
#include <string>

#include "census/v1/census.pb.h"
#include "client/document.h"

namespace census::client {

std::string CensusReport(const v1::Census& census, Format format);

std::string ListReport(std::span<const v1::CensusEntry> entries, Format format);

}  // namespace census::client
