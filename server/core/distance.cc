#include "server/core/distance.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "server/core/probes.h"

namespace census {
namespace {

const wire::RawArray* UnitOutput(const wire::ProbeValues& values) {
  const auto unit =
      std::ranges::find(values.probes(), probes::kUnit.name, &wire::ProbeResult::name);
  return unit == values.probes().end() || unit->output().arrays().empty()
             ? nullptr
             : &unit->output().arrays(0);
}

std::optional<double> Distance(const wire::RawArray* a, const wire::RawArray* b) {
  if (a == nullptr || b == nullptr || !std::ranges::equal(a->shape(), b->shape()))
    return std::nullopt;
  double gap = 0;
  double norm_a = 0;
  double norm_b = 0;
  for (int i = 0; i < std::min(a->values_size(), b->values_size()); ++i) {
    if (!std::isfinite(a->values(i) - b->values(i))) continue;
    gap = std::hypot(gap, a->values(i) - b->values(i));
    norm_a = std::hypot(norm_a, a->values(i));
    norm_b = std::hypot(norm_b, b->values(i));
  }
  return gap == 0 ? 0 : gap / std::max(norm_a, norm_b);
}

}  // namespace

Distances DistancesBetween(std::span<const wire::ProbeValues> members) {
  Distances distances;
  for (const wire::ProbeValues& a : members) {
    auto& row = distances.emplace_back();
    for (const wire::ProbeValues& b : members)
      row.push_back(Distance(UnitOutput(a), UnitOutput(b)));
  }
  return distances;
}

std::vector<size_t> NearestFirst(const Distances& distances) {
  std::vector<size_t> order(distances.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto last = order.begin(); order.end() - last > 1; ++last) {
    const auto nearest = std::ranges::min_element(last + 1, order.end(), {}, [&](size_t other) {
      return distances[*last][other].value_or(std::numeric_limits<double>::infinity());
    });
    std::rotate(last + 1, nearest, nearest + 1);
  }
  return order;
}

}  // namespace census
