// The checks behind findings. Each adds what it finds to a report, and may throw Refusal.

#pragma once

#include <string>
#include <string_view>

#include "server/worker/probes/probe_runner.h"

namespace census {

void AddFinding(wire::Probing& report, v1::FindingKind kind, std::string_view probe,
                const std::string& evidence, const std::string& argument = "");

// For what any core probe can show: changed inputs, and values that aren't finite.
void CheckObservation(std::string_view probe, const Setup& setup, const Observation& observed,
                      wire::Probing& report);

void CheckState(ProbeRunner& runner, Setup& unit, wire::Probing& report);

// Returns the largest change that another seed at call time makes.
double SeedGap(ProbeRunner& runner, Setup setup);
void CheckSeeds(ProbeRunner& runner, const Setup& unit, wire::Probing& report);

// Whether the weights that were replaced are all that the constructor contributes.
void CheckInitialisation(ProbeRunner& runner, const Setup& unit, wire::Probing& report);

void CheckArguments(ProbeRunner& runner, const Setup& unit, wire::Probing& report);

void CheckBatch(ProbeRunner& runner, const v1::Arguments& arguments, wire::Probing& report);

}  // namespace census
