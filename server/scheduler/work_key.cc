#include "server/scheduler/work_key.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "proto/support/sha256.h"
#include "server/core/arguments.h"
#include "server/core/battery.h"
#include "server/core/result.h"

namespace census {
namespace {

std::string HashOfFiles(const wire::Implementation& implementation) {
  Sha256 hash;
  for (const v1::File& file : implementation.files())
    hash.Add(HashOf({file.path(), file.sha256()}));
  return hash.Finish();
}

// An archive's code sha leaves out parts that loading does read, so two that differ can share one.
const std::string& CodeOf(const wire::Implementation& implementation) {
  const bool by_file = IsArchive(implementation.form()) && !implementation.files().empty();
  return by_file ? implementation.files(0).sha256() : implementation.code_sha();
}

// A declared expression may name code that the code sha doesn't cover, as a fitted part does.
bool DeclaresNames(const wire::Implementation& implementation) {
  const auto has_name = [](const v1::Argument& argument) {
    const std::string& python = argument.value().python();
    return std::ranges::any_of(python, absl::ascii_isalpha) && python != "None" &&
           python != "True" && python != "False";
  };
  const v1::Arguments& declared = implementation.declaration().arguments();
  return std::ranges::any_of(declared.init(), has_name) ||
         std::ranges::any_of(declared.call(), has_name);
}

}  // namespace

WorkKey::WorkKey(const wire::Job& job, const wire::Hello& worker, std::string_view inputs)
    : work_(HashOf({battery::Id(), ProfileKey(worker.profile()), worker.runtime(),
                    CodeOf(job.implementation()), inputs, absl::StrCat(job.gpu_use()),
                    DeclaresNames(job.implementation()) || job.implementation().has_parts()
                        ? HashOfFiles(job.implementation())
                        : ""})),
      same_files_(HashOf({work_, HashOfFiles(job.implementation())})),
      same_submission_(HashOf({work_, job.source().submission_id()})) {}

WorkKey WorkKey::OfFit(const wire::Job& job, const wire::Hello& worker) {
  const wire::Implementation& implementation = job.implementation();
  return {job, worker,
          HashOf({"fit", implementation.evidence(),
                  Canonical(implementation.declaration().arguments())})};
}

WorkKey WorkKey::OfRun(const wire::Job& job, const v1::Arguments& arguments,
                       const wire::Hello& worker, bool is_reused) {
  return {job, worker,
          HashOf({"run", Canonical(arguments), is_reused ? job.source().submitter() : "",
                  job.implementation().is_sequence_first() ? "sequence first" : ""})};
}

const std::string& WorkKey::For(const wire::Result& result) const {
  if (HitALimit(result)) return same_submission_;
  const v1::Member& member = result.member();
  const bool names_a_file = std::ranges::any_of(member.findings(), [](const v1::Finding& finding) {
    return finding.has_location() || !finding.script().empty();
  });
  return member.has_failure() || names_a_file ? same_files_ : work_;
}

std::string KeyOfScan(wire::ScanRequest request, const wire::Hello& worker) {
  for (v1::Repository& repository : *request.mutable_repositories()) {
    repository.clear_ref();
    repository.clear_commit();
    repository.clear_licence();
    repository.clear_paper();
    repository.clear_identity();
    repository.clear_takes_name();
    repository.clear_former_refs();
    repository.clear_folder();
    repository.clear_unseen_paths();
  }
  return HashOf({battery::Id(), worker.runtime(), Canonical(request)});
}

}  // namespace census
