#include "server/worker/comparison/passes.h"

#include <algorithm>
#include <set>

#include <ATen/ops/stack.h>
#include <absl/strings/match.h>

#include "server/core/showings.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr uint64_t kFurtherSeeds = 6;
// Training takes two steps, and then makes one call in evaluation mode.
constexpr uint64_t kSeedsPerPass = 3;

// Requires that the forward pass has launched a kernel, and the backward pass none.
bool HasNoBackward(const Shown& forward, const Shown& backward) {
  const v1::Failure& refusal = backward.showing.refusal();
  return forward.showing.lacks_backward() || refusal.exception() == "NotImplementedError" ||
         absl::StrContains(refusal.message(), "no autograd formula") ||
         std::ranges::none_of(
             forward.arrays, [](const NamedTensor& array) { return array.tensor.requires_grad(); });
}

}  // namespace

void Shown::Append(Specimen::Round round) {
  if (showing.form().empty()) {
    showing.set_form(round.form);
    showing.mutable_changed_inputs()->Add(round.changed_inputs.begin(), round.changed_inputs.end());
  }
  if (round.drew_random_numbers) showing.set_drew_random_numbers(true);
  std::ranges::move(round.outputs, std::back_inserter(arrays));
}

bool Shown::Watch(absl::FunctionRef<void()> body) {
  WatchLines();
  WatchKernels();
  try {
    body();
  } catch (const Refusal& refusal) {
    if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    *showing.mutable_refusal() = refusal.answer.failure();
  }
  std::ranges::move(TakeLines(), std::back_inserter(lines));
  showing.MergeFrom(TakeKernelEvents());
  return !showing.has_refusal();
}

void Evaluate(Specimen& specimen, uint64_t seed, Shown& shown) {
  shown.Append(specimen.Call(0, seed));
  std::ranges::move(specimen.ChangedState(), std::back_inserter(shown.arrays));
}

void Passes::Complete(Pass& pass) const {
  Train(Disturbance::kNone, 0, pass);
  AddFurtherSeeds({}, pass[v1::ASPECT_OUTPUT]);
  if (pass.contains(v1::ASPECT_TRAINING))
    AddFurtherSeeds({.training = true, .gradients = true}, pass[v1::ASPECT_TRAINING]);
}

Pass Passes::Disturbed(Disturbance disturbance) const {
  Pass pass = Repeat(v1::ASPECT_OUTPUT, disturbance, 0);
  Train(disturbance, 0, pass);
  return pass;
}

void Passes::MeasureDistributions(v1::Aspect aspect, uint64_t first_pair, uint64_t last_pair,
                                  Distributions& distributions) const {
  for (uint64_t pair = first_pair; pair <= last_pair; ++pair) {
    Pass second = Repeat(aspect, Disturbance::kNone, ((2 * pair) + 1) * kSeedsPerPass);
    for (const auto& [shown_aspect, first] :
         Repeat(aspect, Disturbance::kNone, 2 * pair * kSeedsPerPass)) {
      const std::vector<NamedTensor>& others = second[shown_aspect].arrays;
      for (const NamedTensor& array : first.arrays) {
        const auto twin = std::ranges::find(others, array.name, &NamedTensor::name);
        if (twin != others.end())
          distributions[shown_aspect][array.name].Add(array.tensor, twin->tensor);
      }
    }
  }
}

std::vector<double> Passes::Outcomes(v1::Aspect aspect, int most_calls) const {
  // If most of these differ, there are many draws, and statistics do better.
  constexpr size_t kCallsToRepeat = 12;
  // If these are all alike, the code ignores its draws.
  constexpr size_t kCallsToVary = 64;
  std::vector<double> outcomes;
  std::set<double> distinct;
  const bool training = aspect == v1::ASPECT_TRAINING;
  Shown().Watch([&] {
    Specimen specimen(subject_, recipe_, {.mode = {.training = training, .gradients = training}});
    specimen.Load();
    for (int seed = 1; seed <= most_calls; ++seed) {
      const std::vector<NamedTensor> outputs = specimen.Call(0, seed).outputs;
      if (outputs.empty()) return;
      distinct.insert(outcomes.emplace_back(ReadingOf(outputs.front(), false).sums(0)));
      if (outcomes.size() == kCallsToRepeat && distinct.size() > kCallsToRepeat / 2) return;
      if (outcomes.size() == kCallsToVary && distinct.size() == 1) return;
    }
  });
  return outcomes;
}

// Two steps, and the gradients of the first.
void Passes::Train(Disturbance disturbance, uint64_t seed, Pass& pass) const {
  if (recipe_.probe.evaluation_only()) return;
  std::optional<Specimen> specimen;
  Shown training;
  const Mode mode = {.training = trains_, .gradients = true};
  const int launches_before = KernelLaunchCount();
  bool ran = training.Watch([&] {
    specimen.emplace(subject_, recipe_, Specimen::Options{.mode = mode, .disturbance = disturbance})
        .Load();
    training.Append(specimen->Call(0, seed));
  });
  if (ran && specimen) {
    Shown& gradient = pass[v1::ASPECT_GRADIENT];
    gradient.showing.set_drew_random_numbers(training.showing.drew_random_numbers());
    const int launches = KernelLaunchCount();
    gradient.Watch([&] { gradient.arrays = specimen->Gradients(training.arrays); });
    gradient.showing.set_lacks_backward(launches > launches_before &&
                                        KernelLaunchCount() == launches &&
                                        HasNoBackward(training, gradient));
    gradient.lines.insert(gradient.lines.end(), training.lines.begin(), training.lines.end());
    ran = trains_ && training.Watch([&] {
      training.Append(specimen->Call(1, seed + 1));
      std::ranges::move(specimen->ChangedState(), std::back_inserter(training.arrays));
    });
  }
  // What no state_dict holds shows only in the next output. Some code runs only in training.
  if (Shown after; ran && specimen) {
    after.Watch([&] {
      specimen->LeaveTraining();
      std::ranges::move(specimen->Call(2, seed + 2).outputs, std::back_inserter(training.arrays));
    });
  }
  if (trains_) pass[v1::ASPECT_TRAINING] = std::move(training);
}

// Shows the aspect again, and with it the one that the same calls show.
Pass Passes::Repeat(v1::Aspect aspect, Disturbance disturbance, uint64_t seed) const {
  Pass pass;
  if (aspect == v1::ASPECT_TRAINING || aspect == v1::ASPECT_GRADIENT) {
    Train(disturbance, seed, pass);
    return pass;
  }
  Shown& shown = pass[aspect];
  shown.Watch([&] {
    if (aspect == v1::ASPECT_INITIALISATION) {
      shown.arrays = Specimen(subject_, recipe_, {}, seed).InitialState();
      return;
    }
    Specimen specimen(subject_, recipe_, {.disturbance = disturbance});
    specimen.Load();
    Evaluate(specimen, seed, shown);
  });
  return pass;
}

// Under one seed, a few coins can fall alike by luck.
void Passes::AddFurtherSeeds(Mode mode, Shown& shown) const {
  if (!shown.showing.drew_random_numbers() || shown.showing.has_refusal()) return;
  std::vector<at::Tensor> sums;
  Shown().Watch([&] {
    Specimen specimen(subject_, recipe_, {.mode = mode});
    specimen.Load();
    for (uint64_t seed = 1; seed <= kFurtherSeeds; ++seed) {
      const std::vector<NamedTensor> outputs = specimen.Call(0, seed * kSeedsPerPass).outputs;
      if (outputs.empty()) return;
      // Its shape may depend on the seed.
      sums.push_back(Widen(outputs.front().tensor).nan_to_num(0, 0, 0).abs().sum());
    }
  });
  if (sums.size() == kFurtherSeeds)
    shown.arrays.push_back({.name = std::string(kUnderFurtherSeeds), .tensor = at::stack(sums)});
}

}  // namespace census
