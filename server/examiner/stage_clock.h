#pragma once

#include <map>
#include <string_view>

#include <absl/time/time.h>

#include "server/core/messages.h"
#include "server/core/stages.h"

namespace census {

// Tells from a child's messages where the time of its step goes. A child can mislead it about the
// stage, but not about the sum, and can't add a stage.
class StageClock {
 public:
  // Starts in the stage "isolation". Adds to `times`, until it is destroyed.
  StageClock(const wire::StepRequest& request, std::map<Stage, absl::Duration>& times);
  StageClock(const StageClock&) = delete;
  StageClock& operator=(const StageClock&) = delete;
  ~StageClock() { Enter({}); }

  // The child is ready, and gets its request.
  void Begin();
  void Hear(const wire::ChildMessage& message);

 private:
  void Enter(Stage stage);

  const wire::StepRequest& request_;
  std::map<Stage, absl::Duration>& times_;
  Stage stage_ = stages::kIsolation;
  absl::Time since_;
};

}  // namespace census
