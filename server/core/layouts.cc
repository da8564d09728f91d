#include "server/core/layouts.h"

#include <algorithm>
#include <map>
#include <numeric>

#include <absl/container/flat_hash_map.h>

namespace census {

bool HaveOneLayout(const wire::Probing& a, const wire::Probing& b) {
  const auto shapes = [](const wire::Probing& probing) {
    std::map<std::string, std::vector<int>> by_name;
    for (const wire::Roles& roles : probing.roles())
      by_name[roles.name()].assign(roles.shape().begin(), roles.shape().end());
    return by_name;
  };
  return shapes(a) == shapes(b);
}

std::vector<v1::Correspondence> Correspondences(const wire::Probing& a, const wire::Probing& b) {
  absl::flat_hash_map<uint64_t, int> holders;
  for (int index = 0; index < a.roles_size(); ++index) {
    for (const uint64_t colour : a.roles(index).colours()) holders[colour] = index;
  }
  // A group goes by the first of A's tensors in it.
  std::vector<int> parents(a.roles_size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto group_of = [&](int index) {
    while (parents[index] != index) index = parents[index] = parents[parents[index]];
    return index;
  };
  for (const wire::Roles& roles : b.roles()) {
    for (const uint64_t colour : roles.colours()) {
      if (!holders.contains(colour)) return {};
      const auto [first, second] =
          std::minmax({group_of(holders.at(roles.colours(0))), group_of(holders.at(colour))});
      parents[second] = first;
    }
  }
  std::map<int, v1::Correspondence> groups;
  for (const wire::Roles& roles : b.roles()) {
    if (!roles.colours().empty())
      groups[group_of(holders.at(roles.colours(0)))].add_b(roles.name());
  }
  for (int index = 0; index < a.roles_size(); ++index) {
    if (groups.contains(group_of(index))) groups[group_of(index)].add_a(a.roles(index).name());
  }
  std::vector<v1::Correspondence> found;
  found.reserve(groups.size());
  for (auto& [_, group] : groups) found.push_back(std::move(group));
  return found;
}

}  // namespace census
