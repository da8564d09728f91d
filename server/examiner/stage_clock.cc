#include "server/examiner/stage_clock.h"

#include <absl/time/clock.h>

namespace census {

StageClock::StageClock(const wire::StepRequest& request, std::map<Stage, absl::Duration>& times)
    : request_(request), times_(times), since_(absl::Now()) {}

void StageClock::Begin() { Enter(request_.has_scan() ? stages::kScan : stages::kLoad); }

void StageClock::Hear(const wire::ChildMessage& message) {
  if (message.has_probe_group()) {
    Enter(stages::OfGroup(message.probe_group().name()));
  } else if (stage_ == stages::kLoad &&
             message.progress().failure().stage() == v1::STAGE_CONSTRUCT) {
    const bool plans = request_.run().purpose() == wire::PURPOSE_PLAN;
    const Stage of_a_run = plans ? stages::kPlan : stages::kCall;
    Enter(request_.has_fit() ? stages::kFit : of_a_run);
  }
}

void StageClock::Enter(Stage stage) {
  const absl::Time before = std::exchange(since_, absl::Now());
  times_[std::exchange(stage_, stage)] += since_ - before;
}

}  // namespace census
