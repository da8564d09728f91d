#include "server/core/examination.h"

#include "server/core/places.h"
#include "server/core/result.h"

namespace census {

Examination::Examination(wire::Job job, std::optional<v1::Arguments> fitted)
    : job_(std::move(job)), fitted_(std::move(fitted)) {
  const wire::Implementation& implementation = job_.implementation();
  if (implementation.has_failure()) {
    v1::Member& member = *result_.emplace().mutable_member();
    member.set_outcome(v1::OUTCOME_INVALID_ARTIFACT);
    *member.mutable_failure() = implementation.failure();
  } else if (fitted_ || implementation.declaration().skip_fit()) {
    *result_.emplace().mutable_member()->mutable_arguments() =
        fitted_.value_or(implementation.declaration().arguments());
  }
}

std::variant<Examination::NeedFit, Examination::NeedRun, Examination::Done> Examination::Next()
    const {
  if (!result_) return NeedFit();
  if (result_->member().outcome() != v1::OUTCOME_UNSPECIFIED) return Done();
  return NeedRun{.arguments = result_->member().arguments()};
}

std::optional<Examination> Examination::OnGpu() const {
  if (!result_ || job_.device() == v1::DEVICE_CPU) return std::nullopt;
  const v1::Member& member = result_->member();
  if (GpuUseWantedBy(member) <= job_.gpu_use()) return std::nullopt;
  wire::Job job = job_;
  job.set_gpu_use(GpuUseWantedBy(member));
  return Examination(std::move(job), member.has_failure() ? fitted_ : member.arguments());
}

wire::Result Examination::Finish(const v1::Profile& profile) && {
  wire::Result result = std::move(result_).value_or(wire::Result());
  EnterInCensus(job_.implementation(), profile, *result.mutable_member());
  DescribeAs(job_.implementation(), result);
  return result;
}

}  // namespace census
