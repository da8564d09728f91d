#pragma once

#include <string>

#include "census/v1/diff.pb.h"
#include "client/document.h"

namespace census::client {

std::string DiffReport(const v1::Diff& diff, Format format);

}  // namespace census::client
