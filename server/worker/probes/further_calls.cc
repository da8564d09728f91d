#include "server/worker/probes/further_calls.h"

#include <algorithm>
#include <cmath>

#include "proto/support/sha256.h"
#include "server/core/digest.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// As many as the check for seeds tries, so the series shows whatever that has found.
constexpr int kSeriesCalls = 64;
// As WeightFinder::CostOf. Two series take as long as fourteen probes at other sizes.
constexpr int64_t kMostCostForSeries = 400'000;

// Returns nothing if the code refuses the call.
std::optional<Observation> Attempt(absl::FunctionRef<Observation()> call) {
  try {
    return call();
  } catch (const Refusal& refusal) {
    if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    return std::nullopt;
  }
}

std::string DigestOfFirst(const Observation& observed) {
  return RelativeDigestOf(ToRaw(observed.returned), 1);
}

// A refusal ends it, as when a cache is full.
std::string OneSeries(ProbeRunner& runner, const Setup& unit) {
  Sha256 hash;
  for (int call = 0; call < kSeriesCalls; ++call) {
    // Every other call repeats the first, since state may wait for equal inputs or for new ones.
    Setup setup = call % 2 == 0 ? unit : WithOtherFloats(unit, call);
    setup.call_seed = call;
    const std::optional<Observation> observed =
        Attempt([&] { return call == 0 ? runner.RunAfresh(setup) : runner.RunAgain(setup); });
    if (!observed) break;
    hash.Add(DigestOfFirst(*observed));
  }
  return Shorten(hash.Finish());
}

}  // namespace

std::optional<std::string> SeriesDigest(ProbeRunner& runner, const Setup& unit) {
  if (runner.CostOf(unit.arguments) > kMostCostForSeries) return std::nullopt;
  std::string digest = OneSeries(runner, unit);
  return digest == OneSeries(runner, unit) ? std::optional(std::move(digest)) : std::nullopt;
}

std::optional<std::string> OutOfRangeDigest(ProbeRunner& runner, const Setup& unit) {
  const std::vector<v1::Arguments> unbounded = Vary("unbounded", unit.arguments);
  if (unbounded.empty()) return std::nullopt;
  Setup setup = unit;
  setup.arguments = unbounded.front();
  const std::optional<Observation> observed = Attempt([&] { return runner.Run(setup); });
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (!observed || !std::ranges::all_of(ValuesOf(observed->returned.arrays.front()), is_finite))
    return std::nullopt;
  return DigestOfFirst(*observed);
}

}  // namespace census
