#include "server/scheduler/work_key.h"

#include <google/protobuf/text_format.h>

#include "server/core/battery.h"
#include "server/core/result.h"
#include "server/core/sha256.h"

namespace census {
namespace {

// Unlike the binary format, this one sorts maps.
std::string TextOf(const v1::Arguments& arguments) {
  std::string text;
  std::ignore = google::protobuf::TextFormat::PrintToString(arguments, &text);
  return text;
}

std::string HashOfFiles(const wire::Implementation& implementation) {
  Sha256 hash;
  for (const v1::File& file : implementation.files())
    hash.Add(HashOf({file.path(), file.sha256()}));
  return hash.Finish();
}

}  // namespace

WorkKey::WorkKey(const wire::Job& job, const wire::Hello& worker, std::string_view inputs)
    : work_(HashOf({battery::Id(), ProfileKey(worker.profile()), worker.runtime(),
                    job.implementation().code_sha(), inputs})),
      same_files_(HashOf({work_, HashOfFiles(job.implementation())})),
      same_submission_(HashOf({work_, job.source().submission_id()})) {}

WorkKey WorkKey::OfFit(const wire::Job& job, const wire::Hello& worker) {
  const wire::Implementation& implementation = job.implementation();
  return {
      job, worker,
      HashOf({"fit", implementation.evidence(), TextOf(implementation.declaration().arguments())})};
}

WorkKey WorkKey::OfRun(const wire::Job& job, const v1::Arguments& arguments,
                       const wire::Hello& worker) {
  return {job, worker, HashOf({"run", TextOf(arguments)})};
}

const std::string& WorkKey::For(const wire::Result& result) const {
  if (HitALimit(result)) return same_submission_;
  return result.member().has_failure() ? same_files_ : work_;
}

}  // namespace census
