// From what a scan found to a job, from its answer to a result, and from that to a member.

#pragma once

#include <string>

#include "server/core/messages.h"

namespace census {

// Without a timeout or a submission's id yet.
wire::Job JobFor(wire::Implementation implementation, const v1::Repository& repository);

// A malformed answer counts as a crash: only the job's own code can have caused it.
wire::Result ResultOfFit(const wire::Answer& answer);
wire::Result ResultOfRun(const wire::Answer& answer);

// Whether a limit or an accident had a part in it, so that another try might end otherwise.
bool HitALimit(const wire::Result& result);

// A hash of all that a census tells two results apart by.
std::string BehaviourOf(const v1::Member& member);

// From its census, battery, profile, code and arguments.
std::string MemberId(const v1::Member& member);

// The id for a result that disagrees with the one that is stored under its own.
std::string VariantId(const std::string& member_id, const std::string& behaviour);

// Gives a result's member its identity in a census.
void EnterInCensus(const wire::Implementation& implementation, const v1::Profile& profile,
                   v1::Member& member);

bool IsArchive(v1::Form form);

std::string ProfileKey(const v1::Profile& profile);

// What a GPU would do for it, by what a fit or a run has shown.
wire::GpuUse GpuUseWantedBy(const v1::Member& member);

}  // namespace census
