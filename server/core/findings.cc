#include "server/core/findings.h"

#include <algorithm>

#include "server/core/probes.h"

namespace census {

wire::Probing NoSelfChecks(std::string_view reason) {
  wire::Probing report;
  for (int kind = v1::FINDING_KIND_CACHE_DISAGREES; kind <= v1::FindingKind_MAX; ++kind) {
    v1::SelfCheck& check = *report.add_self_checks();
    check.set_kind(static_cast<v1::FindingKind>(kind));
    check.set_state(v1::SELF_CHECK_STATE_COULD_NOT_RUN);
    check.set_reason(reason);
  }
  return report;
}

void RecordFindings(const wire::Probing& probing, v1::Member& member) {
  auto& findings = *member.mutable_findings();
  for (const v1::Finding& finding : probing.findings()) {
    const auto known = std::ranges::find_if(findings, [&](const v1::Finding& other) {
      return other.kind() == finding.kind() && other.argument() == finding.argument();
    });
    if (known == findings.end()) {
      *findings.Add() = finding;
    } else if (finding.evidence().empty()) {
      known->MergeFrom(finding);
    }
  }
  *member.mutable_self_checks() = NoSelfChecks("its probes ended before this one").self_checks();
  for (v1::SelfCheck& check : *member.mutable_self_checks()) {
    const auto said = std::ranges::find(probing.self_checks(), check.kind(), &v1::SelfCheck::kind);
    if (said != probing.self_checks().end()) check = *said;
  }
}

bool IsFoundOnUnit(const wire::Probing& probing, v1::FindingKind kind) {
  return std::ranges::any_of(probing.findings(), [&](const v1::Finding& finding) {
    return finding.kind() == kind && finding.probe() == probes::kUnit.name;
  });
}

int64_t BitOf(v1::FindingKind kind) {
  return v1::FindingKind_IsValid(kind) ? int64_t{1} << kind : 0;
}

int64_t FindingBits(const v1::Member& member) {
  int64_t bits = 0;
  for (const v1::Finding& finding : member.findings()) bits |= BitOf(finding.kind());
  return bits;
}

}  // namespace census
