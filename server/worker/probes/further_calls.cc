#include "server/worker/probes/further_calls.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include <absl/strings/str_join.h>

#include "proto/support/sha256.h"
#include "server/core/digest.h"
#include "server/core/probes.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// As many as the check for seeds tries, so the series shows whatever that has found.
constexpr int kSeriesCalls = 64;
// For an output that a few coins decide. Over 64 seeds, chances of 13% and 18% give the same.
constexpr int kCallsForCoins = 1024;
// As WeightFinder::CostOf, for all the calls of one series.
constexpr int64_t kMostCostOfASeries = 25'000'000;

// The draws or the state may show only in a later array.
std::string DigestOfAll(const Observation& observed) {
  const wire::RawOutput output = ToRaw(observed.returned);
  return RelativeDigestOf(output, output.arrays_size());
}

// Every other call repeats the first, since state may wait for equal inputs or for new ones.
Setup CallOfSeries(Setup setup, int call) {
  setup.call_seed = call;
  if (call % 2 == 0) return setup;
  const double scale = call % 16 == 15 ? probes::kLargeScale : 1;
  for (int variant = call; at::Tensor& input : setup.inputs) {
    if (input.scalar_type() != at::kBool) input = Unrelated(input, scale, variant);
    variant += kCallsForCoins;
  }
  return setup;
}

// Returns a digest for each call. That of a refusal is empty, as when a cache is full.
std::vector<std::string> Series(ProbeRunner& runner, const Setup& unit, int calls) {
  std::vector<std::string> digests;
  for (int call = 0; call < calls; ++call) {
    const Setup setup = CallOfSeries(unit, call);
    Observation observed;
    const bool is_accepted = IsAccepted(
        [&] { observed = call == 0 ? runner.RunAfresh(setup) : runner.RunAgain(setup); });
    digests.push_back(is_accepted ? DigestOfAll(observed) : "");
  }
  return digests;
}

// Whether half of the calls on the first input repeat an earlier output.
bool HasFewOutcomes(const std::vector<std::string>& series) {
  std::set<std::string> of_one_input;
  for (size_t call = 0; call < series.size(); call += 2) of_one_input.insert(series[call]);
  return of_one_input.size() <= series.size() / 4;
}

}  // namespace

std::optional<std::string> SeriesDigest(ProbeRunner& runner, const Setup& unit,
                                        bool is_stochastic) {
  const int64_t affordable =
      kMostCostOfASeries / std::max<int64_t>(runner.CostOf(unit.arguments), 1);
  if (affordable < kSeriesCalls) return std::nullopt;
  const std::vector<std::string> first = Series(runner, unit, kSeriesCalls);
  const int calls = is_stochastic && HasFewOutcomes(first) ? kCallsForCoins : kSeriesCalls;
  const bool takes_other_values = !first[1].empty();
  if (affordable < calls || !takes_other_values) return std::nullopt;
  const std::vector<std::string> second = Series(runner, unit, calls);
  if (!std::ranges::equal(first, second | std::views::take(kSeriesCalls))) return std::nullopt;
  return Shorten(HashOf({absl::StrJoin(second, ",")}));
}

std::optional<std::string> OutOfRangeDigest(ProbeRunner& runner, const Setup& unit) {
  const auto is_finite = [](double value) { return std::isfinite(value); };
  std::string digests;
  Setup setup = unit;
  for (const v1::Arguments& unbounded : Vary("unbounded", unit.arguments)) {
    setup.arguments = unbounded;
    Returned returned;
    if (IsAccepted([&] { returned = runner.Run(setup).returned; }) &&
        std::ranges::all_of(ValuesOf(returned.arrays.front()), is_finite))
      digests += RelativeDigestOf(ToRaw(returned), 1);
  }
  return digests.empty() ? std::nullopt : std::optional(Shorten(HashOf({digests})));
}

}  // namespace census
