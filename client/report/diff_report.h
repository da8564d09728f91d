#pragma once

#include <string>

#include "census/v1/diff.pb.h"
#include "client/report/document.h"

namespace census::client {

// All that `diff` prints.
std::string DiffReport(const v1::Diff& diff, Format format);

// The probe, its gaps, and where the values part, with these names for the two sides.
void WriteDifference(const v1::Difference& difference, int depth, std::string_view a,
                     std::string_view b, Document& document);

// What it has besides its message: its calls, its gaps and its lines.
void WriteDiscrepancy(const v1::Discrepancy& discrepancy, int depth, std::string_view a,
                      std::string_view b, Document& document);

}  // namespace census::client
