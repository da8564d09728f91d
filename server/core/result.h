// Turns what a job answered into a result, and a result into a member.

#pragma once

#include <string>

#include "server/core/messages.h"

namespace census {

// A malformed answer counts as a crash: only the job's own code can have caused it.
wire::Result ResultOfFit(const wire::Answer& answer);
wire::Result ResultOfRun(const wire::Answer& answer);

// Whether a limit or an accident decided the outcome, so that another try might end otherwise.
bool IsLimitOutcome(v1::Outcome outcome);

// Gives a result's member its identity in a census.
void EnterInCensus(const wire::Implementation& implementation, const v1::Profile& profile,
                   v1::Member& member);

std::string ProfileKey(const v1::Profile& profile);

}  // namespace census
