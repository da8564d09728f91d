// Turns the members of a submission into a lint's report.

#pragma once

#include <vector>

#include "census/v1/check.pb.h"
#include "client/project/bundle.h"

namespace census::client {

// Each member has one source, in `bundle`. A fault shows in every layer that holds the faulty one,
// and often as several kinds, and is reported once.
v1::LintReport Gather(const std::vector<v1::Member>& members, const Bundle& bundle);

// Whether it is neither accepted nor excused.
bool Counts(const v1::LintFinding& found);

}  // namespace census::client
