#include "server/core/examination.h"

#include "server/core/places.h"
#include "server/core/result.h"

namespace census {

Examination::Examination(wire::Job job, std::optional<v1::Arguments> fitted)
    : job_(std::move(job)) {
  const wire::Implementation& implementation = job_.implementation();
  if (implementation.has_failure()) {
    v1::Member& member = *result_.emplace().mutable_member();
    member.set_outcome(v1::OUTCOME_INVALID_ARTIFACT);
    *member.mutable_failure() = implementation.failure();
  } else if (fitted || implementation.declaration().skip_fit()) {
    *result_.emplace().mutable_member()->mutable_arguments() =
        std::move(fitted).value_or(implementation.declaration().arguments());
  }
}

std::variant<Examination::NeedFit, Examination::NeedRun, Examination::Done> Examination::Next()
    const {
  if (!result_) return NeedFit();
  if (result_->member().outcome() != v1::OUTCOME_UNSPECIFIED) return Done();
  return NeedRun{.arguments = result_->member().arguments()};
}

wire::Result Examination::Finish(const v1::Profile& profile) && {
  wire::Result result = std::move(result_).value_or(wire::Result());
  EnterInCensus(job_.implementation(), profile, *result.mutable_member());
  DescribeAs(job_.implementation(), result);
  return result;
}

}  // namespace census
