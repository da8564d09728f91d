#include "server/web/picture.h"

#include <algorithm>
#include <array>
#include <format>

#include "server/core/distance.h"

namespace census {
namespace {

constexpr size_t kPicturedFamilies = 20;

// From 0, as good as equal, to 3, unrelated. The caption has the words.
int Shade(double distance) {
  constexpr std::array kBounds = {0.1, 0.3, 0.6};
  return static_cast<int>(std::ranges::upper_bound(kBounds, distance) - kBounds.begin());
}

}  // namespace

Json Picture(const std::vector<const RankedFamily*>& families) {
  std::vector<const v1::Family*> pictured;
  std::vector<const v1::Member*> examples;
  for (const RankedFamily* ranked : families) {
    // One that an earlier release stored has nothing to measure by.
    if (pictured.size() == kPicturedFamilies || ranked->family->portrait().digests().empty())
      continue;
    pictured.push_back(ranked->family);
    examples.push_back(ranked->members.front());
  }
  if (pictured.size() < 2) return {};
  const Distances distances = DistancesBetween(pictured);
  const std::vector<size_t> order = NearestFirst(distances);
  Json rows = Json::array();
  for (const size_t a : order) {
    Json cells = Json::array();
    for (const size_t b : order) {
      cells.push_back({{"member", a == b ? Json() : Json(examples[b]->id())},
                       {"shade", Shade(distances[a][b])},
                       {"text", std::format("{:.2f}", distances[a][b])}});
    }
    rows.push_back({{"id", pictured[a]->id()},
                    {"name", NameOf(*pictured[a])},
                    {"size", pictured[a]->implementation_count()},
                    {"example", Mention(*examples[a])},
                    {"cells", std::move(cells)}});
  }
  return {{"rows", std::move(rows)}, {"left_out", families.size() - pictured.size()}};
}

}  // namespace census
