#include "server/core/distance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/core/probes.h"

namespace census {
namespace {

using Step = v1::Portrait::Step;

// The sums have 12 bits.
constexpr double kSamePlainOutput = 1e-3;
// A portrait comes from the sandbox.
constexpr int kMostSteps = 64;

int MannersApart(const Step& a, const Step& b) {
  const auto only_in = [](const Step& own, const Step& other) {
    return std::ranges::count_if(own.manners(), [&](const Step& manner) {
      return std::ranges::count(other.manners(), manner.name(), &Step::name) == 0;
    });
  };
  return static_cast<int>(std::max(only_in(a, b), only_in(b, a)));
}

int TraitsApart(const v1::Traits& a, const v1::Traits& b) {
  const auto count = [](std::initializer_list<bool> differences) {
    return static_cast<int>(std::ranges::count(differences, true));
  };
  const int of_positions = count({a.causal() != b.causal(), a.window() != b.window(),
                                  a.depends_on_position() != b.depends_on_position()});
  return count({a.residual() != b.residual(), a.stochastic() != b.stochastic(),
                a.stateful() != b.stateful()}) +
         (a.has_sequence() && b.has_sequence() ? of_positions : 0);
}

}  // namespace

std::vector<std::pair<int, int>> SharedSteps(const v1::Portrait& a, const v1::Portrait& b) {
  const int rows = std::min(a.steps_size(), kMostSteps);
  const int columns = std::min(b.steps_size(), kMostSteps);
  const auto is_same = [&](int i, int j) { return a.steps(i).name() == b.steps(j).name(); };
  // The longest common subsequence of what follows each pair.
  std::vector longest(rows + 1, std::vector<int>(columns + 1));
  for (int i = rows - 1; i >= 0; --i) {
    for (int j = columns - 1; j >= 0; --j) {
      longest[i][j] = is_same(i, j) ? longest[i + 1][j + 1] + 1
                                    : std::max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  std::vector<std::pair<int, int>> shared;
  for (int i = 0, j = 0; i < rows && j < columns;) {
    if (is_same(i, j)) {
      shared.emplace_back(i++, j++);
    } else {
      ++(longest[i + 1][j] >= longest[i][j + 1] ? i : j);
    }
  }
  return shared;
}

bool AgreesWhereItRuns(const v1::Portrait& own, const v1::Portrait& known) {
  if (own.bucket() != known.bucket() || own.digests_size() != known.digests_size() ||
      own.digests_size() != std::ranges::distance(probes::Core()))
    return false;
  int index = 0;
  return std::ranges::all_of(probes::Core(), [&](const Probe& probe) {
    const std::string& digest = own.digests(index);
    return digest == known.digests(index++) || (digest.empty() && probe.MayBeRefused());
  });
}

double PlainGap(const v1::Portrait& a, const v1::Portrait& b) {
  if (a.sums().empty() || a.sums_size() != b.sums_size() ||
      !std::ranges::equal(a.shape(), b.shape()))
    return 1;
  double gap = 0;
  double norm_a = 0;
  double norm_b = 0;
  for (int i = 0; i < a.sums_size(); ++i) {
    gap = std::hypot(gap, a.sums(i) - b.sums(i));
    norm_a = std::hypot(norm_a, a.sums(i));
    norm_b = std::hypot(norm_b, b.sums(i));
  }
  const double relative = gap / std::max(norm_a, norm_b);
  return relative < 1 ? relative : 1;
}

double DistanceBetween(const v1::Portrait& a, const v1::Portrait& b) {
  if (a.digests().empty() || b.digests().empty()) return 1;
  const bool same_inputs = a.bucket() == b.bucket();
  if (same_inputs && std::ranges::equal(a.digests(), b.digests())) return 0;
  const std::vector<std::pair<int, int>> shared = SharedSteps(a, b);
  // In steps that only one has.
  double details = 0.5 * TraitsApart(a.traits(), b.traits());
  for (const auto& [i, j] : shared) details += 0.3 * MannersApart(a.steps(i), b.steps(j));
  details +=
      (same_inputs ? 0 : 0.3) + std::abs(a.projected_input_count() - b.projected_input_count());
  const double steps = a.steps_size() + b.steps_size() - static_cast<double>(shared.size());
  const double apart = steps - static_cast<double>(shared.size()) + details;
  const double structure = apart / std::max(steps + details, 1.0);

  const double values = PlainGap(a, b);
  if (same_inputs && a.digests(0) == b.digests(0)) return 0.02 + (0.05 * structure);
  if (same_inputs && values < kSamePlainOutput) return 0.04 + (0.05 * structure);
  // Values alone can't say that two are unrelated, since another layout of weights scrambles them.
  // And beyond a half, which of two gaps is the larger is chance.
  if (steps == 0) return 0.1 + (0.9 * values);
  return 0.1 + (0.75 * structure) + (0.3 * std::min(values, 0.5));
}

Distances DistancesBetween(std::span<const v1::Family* const> families) {
  Distances distances;
  for (const v1::Family* a : families) {
    std::vector<double>& row = distances.emplace_back();
    for (const v1::Family* b : families)
      row.push_back(a == b ? 0 : DistanceBetween(a->portrait(), b->portrait()));
  }
  return distances;
}

std::vector<size_t> NearestFirst(const Distances& distances) {
  std::vector<size_t> order(distances.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto last = order.begin(); order.end() - last > 1; ++last) {
    const auto nearest = std::ranges::min_element(
        last + 1, order.end(), {}, [&](size_t other) { return distances[*last][other]; });
    std::rotate(last + 1, nearest, nearest + 1);
  }
  return order;
}

}  // namespace census
