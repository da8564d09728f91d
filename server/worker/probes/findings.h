// The checks behind findings. Each adds what it finds to a report, and may throw Refusal.

#pragma once

#include <string>
#include <string_view>

#include "server/worker/probes/bench.h"

namespace census {

void AddFinding(wire::Probing& report, v1::FindingKind kind, std::string_view probe,
                const std::string& evidence, const std::string& argument = "");

// For what any core probe can show: changed inputs, and values that aren't finite.
void CheckOutcome(std::string_view probe, const Setup& setup, const Outcome& outcome,
                  wire::Probing& report);

void CheckState(Bench& bench, Setup& unit, wire::Probing& report);

// Returns the largest change that another seed at call time makes.
double SeedGap(Bench& bench, Setup setup);
void CheckSeeds(Bench& bench, const Setup& unit, wire::Probing& report);

// Whether the weights that were replaced are all that the constructor contributes.
void CheckInitialisation(Bench& bench, const Setup& unit, wire::Probing& report);

void CheckArguments(Bench& bench, const Setup& unit, wire::Probing& report);

void CheckBatch(Bench& bench, const v1::Arguments& arguments, wire::Probing& report);

}  // namespace census
