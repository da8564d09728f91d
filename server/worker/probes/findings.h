// The checks behind findings. Each adds what it finds to a report, and may throw Refusal.

#pragma once

#include <string>
#include <string_view>

#include "server/worker/probes/probe_runner.h"

namespace census {

void AddFinding(wire::Probing& report, v1::FindingKind kind, const Probe& probe,
                const std::string& evidence, const std::string& argument = "");

// For what a probe shows by itself: on a core probe, changed inputs and values that aren't finite,
// and with raised rates, dropout that stays live.
void CheckObservation(ProbeRunner& runner, const Probe& probe, const Setup& setup,
                      const Observation& observed, wire::Probing& report);

// One that makes calls of its own, starting from the setup of the unit probe.
struct Check {
  std::string_view name;
  // NEED_FAMILY if it may find a reason for having none.
  wire::ProbeGroup::Need need;
  void (*run)(ProbeRunner& runner, Setup& unit, wire::Probing& report);
};

// In the order in which they are made, after the core probes.
std::span<const Check> Checks();

}  // namespace census
