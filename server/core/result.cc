#include "server/core/result.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "proto/support/sha256.h"
#include "proto/support/words.h"
#include "server/core/arguments.h"
#include "server/core/battery.h"
#include "server/core/digest.h"
#include "server/core/limits.h"

namespace census {
namespace {

constexpr int kShownValues = 8;
constexpr size_t kIdDigits = 16;

// Of the parts that a member would keep as they are.
size_t TextBytes(const wire::Answer& answer) {
  const wire::RawOutput& output = answer.output();
  size_t bytes = answer.ByteSizeLong() - output.ByteSizeLong() + output.container().size();
  if (!output.arrays().empty())
    bytes += output.arrays(0).dtype().size() + output.arrays(0).shape_size();
  return bytes;
}

absl::Status ValidateAnswer(const wire::Answer& answer) {
  if (!v1::Outcome_IsValid(answer.outcome()) || answer.outcome() == v1::OUTCOME_COMPARED ||
      answer.outcome() == v1::OUTCOME_FIXTURE_ONLY) {
    return absl::InvalidArgumentError("the outcome is not for a job to decide");
  }
  if (TextBytes(answer) > limits::kReplyTextBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has over ", limits::kReplyTextBytes, " bytes besides its values"));
  }
  absl::Status status = ValidateArguments(answer.arguments());
  status.Update(ValidateOutput(answer.output()));
  return status;
}

v1::Output Describe(const wire::RawOutput& raw) {
  const wire::RawArray& first = raw.arrays(0);
  v1::Output output;
  output.set_digest(DigestOf(raw));
  *output.mutable_shape() = first.shape();
  output.set_dtype(first.dtype());
  output.set_container(raw.container());
  output.mutable_values()->Add(
      first.values().begin(), first.values().begin() + std::min(kShownValues, first.values_size()));
  return output;
}

std::string ScopeOf(const v1::Member& member) {
  return HashOf({member.census(), member.battery(), ProfileKey(member.profile())});
}

}  // namespace

wire::Job JobFor(wire::Implementation implementation, const v1::Repository& repository) {
  const v1::Declaration& declared = implementation.declaration();
  wire::Job job;
  v1::Source& source = *job.mutable_source();
  source.set_repository(repository.name());
  source.set_ref(repository.ref());
  source.set_path(implementation.path());
  source.set_symbol(implementation.symbol());
  source.set_line(implementation.line());
  source.set_commit(repository.commit());
  if (!source.commit().empty() && !source.commit().ends_with(kDirtySuffix) &&
      std::ranges::any_of(implementation.files(), &v1::File::uncommitted)) {
    *source.mutable_commit() += kDirtySuffix;
  }
  source.set_label(declared.label());
  source.set_folder(repository.folder());
  source.set_licence(declared.licence().empty() ? repository.licence() : declared.licence());
  if (declared.has_paper() || repository.has_paper()) {
    *source.mutable_paper() = declared.has_paper() ? declared.paper() : repository.paper();
    source.mutable_paper()->clear_origin();
  }
  *job.mutable_implementation() = std::move(implementation);
  return job;
}

wire::Result ResultOfFit(const wire::Answer& answer) {
  wire::Result result;
  v1::Member& member = *result.mutable_member();
  if (const absl::Status status = ValidateAnswer(answer); !status.ok()) {
    member.set_outcome(v1::OUTCOME_CRASHED);
    member.mutable_failure()->set_message(absl::StrCat("malformed answer: ", status.message()));
    return result;
  }
  member.set_outcome(answer.outcome());
  if (answer.outcome() != v1::OUTCOME_UNSPECIFIED) *member.mutable_failure() = answer.failure();
  *member.mutable_arguments() = answer.arguments();
  *member.mutable_adaptations() = answer.adaptations();
  *member.mutable_kernels() = answer.kernels();
  return result;
}

wire::Result ResultOfRun(const wire::Answer& answer) {
  wire::Result result = ResultOfFit(answer);
  v1::Member& member = *result.mutable_member();
  if (member.outcome() != v1::OUTCOME_UNSPECIFIED) return result;

  if (answer.output().arrays().empty()) {
    member.set_outcome(v1::OUTCOME_UNDIGESTED);
    member.mutable_failure()->set_stage(v1::STAGE_CALL);
    member.mutable_failure()->set_message(absl::StrCat("it returned ", answer.output().container(),
                                                       ", which holds no array or number"));
    return result;
  }
  *member.mutable_output() = Describe(answer.output());
  member.set_bucket(BucketKey(member.arguments()));
  member.set_outcome(member.bucket().empty() ? v1::OUTCOME_FIXTURE_ONLY : v1::OUTCOME_COMPARED);
  for (const wire::RawArray& array : answer.output().arrays()) {
    const int taken = std::min(limits::kRecordedValues - result.values_size(), array.values_size());
    result.mutable_values()->Add(array.values().begin(), array.values().begin() + taken);
  }
  return result;
}

bool HitALimit(const wire::Result& result) {
  const v1::Outcome outcome = result.member().outcome();
  return result.incomplete() || outcome == v1::OUTCOME_TIMED_OUT ||
         outcome == v1::OUTCOME_OUT_OF_MEMORY || outcome == v1::OUTCOME_CRASHED;
}

wire::GpuUse GpuUseWantedBy(const v1::Member& member) {
  if (member.outcome() == v1::OUTCOME_NEEDS_GPU) return wire::GPU_USE_EVERYTHING;
  return member.kernels().empty() ? wire::GPU_USE_UNSPECIFIED : wire::GPU_USE_CALLS;
}

std::string BehaviourOf(const v1::Member& member) {
  std::string text = HashOf({v1::Outcome_Name(member.outcome()), member.failure().exception(),
                             member.output().digest(), member.output().dtype(),
                             member.output().container(), member.family()});
  for (const v1::Finding& finding : member.findings())
    text += HashOf({v1::FindingKind_Name(finding.kind()), finding.argument()});
  for (const v1::Probe& probe : member.probes())
    text += HashOf({probe.name(), probe.full_digest()});
  return HashOf({text});
}

std::string VariantId(const std::string& member_id, const std::string& behaviour) {
  return HashOf({member_id, behaviour}).substr(0, kIdDigits);
}

std::string MemberId(const v1::Member& member) {
  return HashOf({ScopeOf(member), member.code_sha(), ArgumentsIdentity(member.arguments())})
      .substr(0, kIdDigits);
}

void EnterInCensus(const wire::Implementation& implementation, const v1::Profile& profile,
                   v1::Member& member) {
  member.set_census(implementation.census());
  member.set_code_sha(implementation.code_sha());
  member.set_form(implementation.form());
  member.set_battery(battery::Id());
  *member.mutable_profile() = profile;
  member.set_id(MemberId(member));
  if (member.outcome() == v1::OUTCOME_COMPARED) {
    member.set_cluster_id(
        HashOf({ScopeOf(member), member.bucket(), member.output().digest()}).substr(0, kIdDigits));
  }
}

bool IsArchive(v1::Form form) {
  return form == v1::FORM_TORCHSCRIPT || form == v1::FORM_EXPORTED_PROGRAM;
}

std::string ProfileKey(const v1::Profile& profile) {
  return absl::StrCat(profile.torch_version(), "/", profile.device(), "/", profile.cpu_kernels());
}

}  // namespace census
