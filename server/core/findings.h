// What a member keeps of the findings and self-checks that its children reported.

#pragma once

#include <cstdint>
#include <string_view>

#include "server/core/messages.h"

namespace census {

// The name of their group of probes.
inline constexpr std::string_view kSelfChecks = "self-checks";

// Returns a report in which no self-check could run.
wire::Probing NoSelfChecks(std::string_view reason);

// Keeps one finding for each kind and argument, and one record for each self-check. A check that
// no child reported on could not run.
void RecordFindings(const wire::Probing& probing, v1::Member& member);

// Whether the code shows this at the arguments that it was given, and not only at a raised rate.
bool IsFoundOnUnit(const wire::Probing& probing, v1::FindingKind kind);

// The store keeps a member's kinds of findings as the sum of these.
int64_t BitOf(v1::FindingKind kind);
int64_t FindingBits(const v1::Member& member);

}  // namespace census
