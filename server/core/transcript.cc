#include "server/core/transcript.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "server/core/digest.h"
#include "server/core/families.h"
#include "server/core/findings.h"
#include "server/core/limits.h"

namespace census {
namespace {

bool IsValid(const wire::Probing& probing) {
  const auto is_valid = [](const wire::ProbeResult& probe) {
    return !probe.has_output() ||
           (ValidateOutput(probe.output()).ok() && !probe.output().arrays().empty());
  };
  return std::ranges::all_of(probing.probes(), is_valid) && ValidateOutput(probing.by_name()).ok();
}

// As MergeFrom, but it copies none of the probes' values.
void Absorb(wire::Probing& more, wire::Probing& probing) {
  for (wire::ProbeResult& probe : *more.mutable_probes()) *probing.add_probes() = std::move(probe);
  more.clear_probes();
  probing.MergeFrom(more);
}

}  // namespace

bool Transcript::Add(wire::ChildMessage& message) {
  if (!is_answered) {
    is_answered = message.has_answer();
    answer = std::move(is_answered ? *message.mutable_answer() : *message.mutable_progress());
    return true;
  }
  probe_bytes += message.SpaceUsedLong();
  if (probe_bytes > limits::kProbeBytes) {
    cause_of_loss = "returned too much";
    return false;
  }
  if (message.has_probe_group() && message.probe_group().name().size() <= limits::kNameBytes)
    groups.push_back(message.probe_group());
  if (IsValid(message.probed())) Absorb(*message.mutable_probed(), probing);
  return true;
}

bool Transcript::CanContinue() const {
  // The self-checks come last.
  return !cause_of_loss.empty() && !groups.empty() && groups.back().name() != kSelfChecks &&
         groups.back().need() != wire::ProbeGroup::NEED_LATER_GROUPS;
}

void Transcript::NoteLoss() {
  if (cause_of_loss.empty()) return;
  lost_probes = true;
  if (!groups.empty() && groups.back().name() == kSelfChecks) {
    probing.MergeFrom(NoSelfChecks("the process " + cause_of_loss));
  }
  if (!groups.empty() && groups.back().need() == wire::ProbeGroup::NEED_UNSPECIFIED) return;
  probing.add_no_family_reasons(absl::StrCat(
      groups.empty() ? "before its probes" : "in the probe '" + groups.back().name() + "'",
      ", the process ", cause_of_loss));
}

void Transcript::Continue(Transcript later) {
  if (later.answer.outcome() != v1::OUTCOME_UNSPECIFIED)
    later.cause_of_loss = "failed to load it again";
  later.NoteLoss();
  Absorb(later.probing, probing);
}

void RecordProbes(wire::Probing& probing, wire::Result& result) {
  wire::Result probed = result;
  RecordProbing(probing, probed);
  if (probed.ByteSizeLong() <= result.ByteSizeLong() + limits::kReplyTextBytes) {
    result = std::move(probed);
    return;
  }
  probing.Clear();
  probing.add_no_family_reasons("its probes returned too much to store");
  RecordProbing(probing, result);
}

}  // namespace census
