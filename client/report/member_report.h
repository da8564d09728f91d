#pragma once

#include <string>

#include "census/v1/census.pb.h"
#include "client/report/document.h"

namespace census::client {

// A list item with the member's sources and arguments, and why it wasn't compared, if it wasn't.
void WriteMember(const v1::Member& member, int depth, Document& document);

// One line for a finished job.
std::string ResultLine(const v1::Member& member);

}  // namespace census::client
