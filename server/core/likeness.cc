#include "server/core/likeness.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "proto/support/words.h"
#include "server/core/catalogue.h"
#include "server/core/distance.h"
#include "server/core/probes.h"

namespace census {
namespace {

using Step = v1::Portrait::Step;
using Phrases = std::vector<std::string>;

constexpr double kNearReference = 0.7;
constexpr double kUnrelated = 0.85;
constexpr size_t kMostDifferences = 8;
constexpr int kMostOutlinedSteps = 12;
constexpr size_t kNeighbours = 5;

std::string WithPlace(std::string_view phrase, const v1::Location& location) {
  if (location.line() <= 0) return std::string(phrase);
  return absl::StrCat(phrase, " (", std::filesystem::path(location.path()).filename().string(), ":",
                      location.line(), ")");
}

bool Has(const google::protobuf::RepeatedPtrField<Step>& steps, const std::string& name) {
  return std::ranges::count(steps, name, &Step::name) > 0;
}

void AddTraits(const v1::Traits& own, const v1::Traits& model, Phrases& phrases) {
  if (own.residual() != model.residual())
    phrases.emplace_back(own.residual() ? "with a residual" : "without a residual");
  if (own.stochastic() != model.stochastic())
    phrases.emplace_back(own.stochastic() ? "stochastic" : "not stochastic");
  if (own.stateful() != model.stateful())
    phrases.emplace_back(own.stateful() ? "stateful" : "not stateful");
  if (!own.has_sequence()) return;
  if (own.causal() != model.causal()) phrases.emplace_back(own.causal() ? "causal" : "not causal");
  if (own.window() != model.window()) {
    phrases.push_back(own.window() > 0 ? absl::StrCat("with a window of ", own.window())
                                       : "without a window");
  }
  // The reverse would mislead where the positions come in as an input.
  if (own.depends_on_position() && !model.depends_on_position())
    phrases.emplace_back("depending on position");
}

using Shared = std::vector<std::pair<int, int>>;

// What `own` does that `model` doesn't, or does in another manner.
void AddOwnSteps(const v1::Portrait& own, const v1::Portrait& model, const Shared& shared,
                 Phrases& phrases) {
  std::set<std::string> said;
  const auto say = [&](const std::string& phrase, const Step& step) {
    if (said.insert(phrase).second) phrases.push_back(WithPlace(phrase, step.location()));
  };
  for (int i = 0; i < own.steps_size(); ++i) {
    const Step& step = own.steps(i);
    if (const auto pair = std::ranges::find(shared, i, &Shared::value_type::first);
        pair != shared.end()) {
      for (const Step& manner : step.manners()) {
        if (!Has(model.steps(pair->second).manners(), manner.name())) say(manner.name(), manner);
      }
    } else if (i == 0 && !shared.empty()) {
      say("after " + step.name(), step);
    } else {
      say("with " + step.name() + (Has(model.steps(), step.name()) ? " once more" : ""), step);
    }
  }
}

void AddMissingSteps(const v1::Portrait& own, const v1::Portrait& model, const Shared& shared,
                     Phrases& phrases) {
  for (int j = 0; j < model.steps_size(); ++j) {
    const std::string& name = model.steps(j).name();
    if (std::ranges::count(shared, j, &Shared::value_type::second) > 0) continue;
    if (!Has(own.steps(), name)) {
      if (std::ranges::count(phrases, "without " + name) == 0) phrases.push_back("without " + name);
    } else if (j + 1 == model.steps_size()) {
      phrases.push_back("without " + name + " at the end");
    }
  }
}

// For two that agree on the unit probe.
void AddProbes(const v1::Portrait& own, const v1::Portrait& model, Phrases& phrases) {
  Phrases differing;
  Phrases refused;
  for (int index = 0; const Probe& probe : probes::Core()) {
    const std::string& digest = own.digests(index);
    const std::string& other = model.digests(index++);
    Phrases& list = digest.empty() ? refused : differing;
    const std::string condition = Spoken(probe.condition);
    if (digest != other && !other.empty() && std::ranges::count(list, condition) == 0)
      list.push_back(condition);
  }
  if (!differing.empty()) phrases.push_back("except on " + absl::StrJoin(differing, " and "));
  if (!refused.empty()) phrases.push_back("refusing " + absl::StrJoin(refused, " and "));
  if (phrases.empty()) phrases.emplace_back("at more sizes");
}

std::string OtherInputs(const std::string& own, const std::string& model) {
  // A bucket's key has "rank/kind/dtype" for each array.
  const auto count = [](const std::string& key) {
    return static_cast<int>(std::ranges::count(key, '/') / 2);
  };
  if (count(own) != count(model)) return "with " + Count(count(own), "input");
  return own.front() == model.front() ? "on inputs of other shapes"
                                      : "on an input of rank " + own.substr(0, 1);
}

Phrases Differences(const v1::Portrait& own, const v1::Portrait& model) {
  Phrases phrases;
  const Shared shared = SharedSteps(own, model);
  const bool same_steps = std::ssize(shared) == std::max(own.steps_size(), model.steps_size());
  AddOwnSteps(own, model, shared, phrases);
  AddMissingSteps(own, model, shared, phrases);
  AddTraits(own.traits(), model.traits(), phrases);
  const bool same_inputs = own.bucket() == model.bucket();
  const bool same_size = std::ranges::equal(own.shape(), model.shape());
  if (same_steps && same_size && own.matrix_weight_count() != model.matrix_weight_count()) {
    phrases.push_back(absl::StrCat("with ", own.matrix_weight_count(),
                                   " weights in its matrices in place of ",
                                   model.matrix_weight_count()));
  }
  if (!same_inputs) {
    phrases.push_back(OtherInputs(own.bucket(), model.bucket()));
  } else if (own.digests_size() == model.digests_size() && own.digests(0) == model.digests(0)) {
    AddProbes(own, model, phrases);
  } else if (phrases.empty() && !same_size) {
    phrases.emplace_back("at other sizes");
  } else if (phrases.empty() && own.traits().weight_count() != model.traits().weight_count()) {
    phrases.push_back(absl::StrCat("with ",
                                   Count(static_cast<int>(own.traits().weight_count()), "weight"),
                                   " in place of ", model.traits().weight_count()));
  } else if (phrases.empty()) {
    phrases.emplace_back("with other values from the same steps");
  }
  if (phrases.size() > kMostDifferences) {
    phrases.resize(kMostDifferences);
    phrases.emplace_back("and more");
  }
  return phrases;
}

v1::Likeness LikenessOf(const v1::Portrait& own, const v1::Portrait& model) {
  v1::Likeness likeness;
  likeness.set_distance(DistanceBetween(own, model));
  if (likeness.distance() == 0) return likeness;
  for (std::string& phrase : Differences(own, model)) likeness.add_differences(std::move(phrase));
  return likeness;
}

// A name would mislead unless the computation does all that the reference does, and not much more.
// Only the reference's last linear layer may be missing.
bool MayBeCalled(const v1::Portrait& own, const v1::Portrait& reference) {
  if (own.bucket() == reference.bucket() && own.digests(0) == reference.digests(0)) return true;
  if (own.bucket() == reference.bucket() && PlainGap(own, reference) < 0.01) return true;
  if (own.projected_input_count() != reference.projected_input_count()) return false;
  const Shared shared = SharedSteps(own, reference);
  const int steps = reference.steps_size();
  const int count = static_cast<int>(shared.size());
  const bool lacks_the_last = steps > 3 && count == steps - 1 &&
                              shared.back().second == steps - 2 &&
                              reference.steps(steps - 1).name() == reference.steps(0).name();
  // Few steps say little of what a computation is.
  const int extra = steps > 3 ? steps + 2 : 0;
  // Attention is the main thing that a layer does, wherever it has some.
  if (Has(own.steps(), "softmax") && !Has(reference.steps(), "softmax")) return false;
  return steps > 0 && (count == steps || lacks_the_last) && own.steps_size() - count <= extra &&
         (steps > 3 || own.bucket() == reference.bucket()) &&
         (own.traits().weight_count() > 0) == (reference.traits().weight_count() > 0);
}

std::string Outline(const v1::Portrait& portrait) {
  Phrases steps;
  for (const Step& step : portrait.steps() | std::views::take(kMostOutlinedSteps))
    steps.push_back(step.name());
  if (portrait.steps_size() > kMostOutlinedSteps) steps.emplace_back("more");
  if (!portrait.has_traits()) return "";
  std::string text = steps.empty()
                         ? "arithmetic or rearranging"
                         : WithPlace(absl::StrJoin(steps, ", then "), portrait.steps(0).location());
  Phrases traits;
  AddTraits(portrait.traits(), {}, traits);
  return traits.empty() ? text : absl::StrCat(text, "; ", absl::StrJoin(traits, ", "));
}

}  // namespace

std::optional<v1::Likeness> NearestReference(const v1::Portrait& portrait) {
  const Reference* nearest = ReferenceFor(portrait);
  v1::Likeness likeness;
  if (nearest == nullptr) {
    double least = kNearReference;
    for (const Reference& reference : References()) {
      if (!MayBeCalled(portrait, reference.portrait)) continue;
      if (const double distance = DistanceBetween(portrait, reference.portrait); distance < least) {
        least = distance;
        nearest = &reference;
      }
    }
    if (nearest == nullptr) return std::nullopt;
    likeness = LikenessOf(portrait, nearest->portrait);
  }
  likeness.set_reference(nearest->name);
  return likeness;
}

std::string Describe(const v1::Portrait& portrait) {
  const std::optional<v1::Likeness> nearest = NearestReference(portrait);
  if (!nearest) return Outline(portrait);
  std::string text = nearest->reference();
  for (const std::string& difference : nearest->differences()) text += ", " + difference;
  return text;
}

v1::Likeness LikenessTo(const v1::Family& family, const v1::Portrait& portrait) {
  v1::Likeness likeness = LikenessOf(portrait, family.portrait());
  likeness.set_family(family.id());
  likeness.set_description(family.description());
  likeness.set_member_id(family.described_member_id());
  return likeness;
}

std::vector<v1::Likeness> Neighbours(const v1::Portrait& portrait,
                                     std::span<const wire::Result> members) {
  std::vector<v1::Likeness> found;
  if (std::optional<v1::Likeness> reference = NearestReference(portrait))
    found.push_back(*std::move(reference));
  for (const wire::Result& result : members) {
    if (DistanceBetween(portrait, result.portrait()) >= kUnrelated) continue;
    v1::Likeness& likeness = found.emplace_back(LikenessOf(portrait, result.portrait()));
    likeness.set_family(result.member().family());
    likeness.set_description(result.member().description());
    likeness.set_member_id(result.member().id());
    likeness.set_census(result.member().census());
  }
  std::ranges::stable_sort(found, {}, &v1::Likeness::distance);
  found.resize(std::min(found.size(), kNeighbours));
  return found;
}

}  // namespace census
