// What counts between two versions besides their values, and the record that stands in for one.

#pragma once

#include "server/core/discrepancies.h"

namespace census {

// Adds a discrepancy for each default that changed and each new finding, and notes for the rest.
// Unless the sides are versions, defaults are a note too.
void AddDescribed(const Hearing& hearing, v1::Diff& diff);

// Returns what a lock keeps, without the code sha. It leaves out probes on which the code raised.
v1::Record RecordOf(const Testimony& testimony);
Testimony TestimonyOf(const v1::Record& record);

}  // namespace census
