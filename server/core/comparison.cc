#include "server/core/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/battery.h"

namespace census {
namespace {

using Values = std::span<const double>;

double Largest(Values values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// Whether b = factor * a + offset, to within `margin`.
bool Follows(Values a, Values b, double factor, double offset, double margin) {
  return std::ranges::equal(a, b, [&](double x, double y) {
    return x == y && !std::isfinite(x)
               ? true
               : (std::isnan(x) && std::isnan(y)) || std::abs((factor * x) + offset - y) <= margin;
  });
}

bool RoundAlike(Values a, Values b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::rint(x * battery::kRounding) == std::rint(y * battery::kRounding);
  });
}

bool IsPermutation(Values a, Values b, double margin) {
  const auto sorted = [](Values values) {
    std::vector<double> copy(values.begin(), values.end());
    std::ranges::sort(copy, [](double x, double y) { return std::strong_order(x, y) < 0; });
    return copy;
  };
  return Follows(sorted(a), sorted(b), 1, 0, margin);
}

void FindRelation(Values a, Values b, bool same_shape, double margin, v1::Difference& difference) {
  const auto set = [&](v1::RelationKind kind, double value) {
    difference.set_relation(kind);
    difference.set_relation_value(value);
  };
  // Two numbers are always related somehow.
  if (a.size() < 3 || a.size() != b.size()) return;
  const double factor = std::inner_product(a.begin(), a.end(), b.begin(), 0.0) /
                        std::inner_product(a.begin(), a.end(), a.begin(), 0.0);
  const double offset = b.front() - a.front();
  if (same_shape && factor != 0 && Follows(a, b, factor, 0, margin)) {
    set(v1::RELATION_KIND_FACTOR, factor);
  } else if (same_shape && Follows(a, b, 1, offset, margin)) {
    set(v1::RELATION_KIND_OFFSET, offset);
  } else if (IsPermutation(a, b, margin)) {
    set(v1::RELATION_KIND_PERMUTATION, 0);
  }
}

void MeasureGaps(Values a, Values b, v1::Difference& difference) {
  int only_in_a = 0;
  int only_in_b = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const double gap = std::abs(a[i] - b[i]);
    if (!std::isfinite(gap)) {
      only_in_a += std::isfinite(b[i]) ? 1 : 0;
      only_in_b += std::isfinite(a[i]) ? 1 : 0;
    } else if (gap > 0) {
      const double relative = gap / std::max(std::abs(a[i]), std::abs(b[i]));
      difference.set_largest_absolute_gap(std::max(difference.largest_absolute_gap(), gap));
      difference.set_largest_relative_gap(std::max(difference.largest_relative_gap(), relative));
    }
  }
  std::vector<std::string> mismatches;
  for (const auto& [count, side] : {std::pair(only_in_a, "A"), std::pair(only_in_b, "B")}) {
    if (count == 0) continue;
    mismatches.push_back(
        absl::StrCat(count, " of ", a.size(), " values are NaN or infinite only in ", side));
  }
  difference.set_mismatch(absl::StrJoin(mismatches, ", and "));
}

}  // namespace

std::optional<v1::Difference> Compare(const wire::RawArray& a, const wire::RawArray& b,
                                      double tolerance) {
  const Values xs(a.values());
  const Values ys(b.values());
  const double margin = tolerance * std::max(Largest(xs), Largest(ys));
  const bool same_shape = std::ranges::equal(a.shape(), b.shape());
  if (same_shape && (RoundAlike(xs, ys) || Follows(xs, ys, 1, 0, margin))) return std::nullopt;
  return Explained(a, b, margin);
}

v1::Difference Explained(const wire::RawArray& a, const wire::RawArray& b, double margin) {
  const Values xs(a.values());
  const Values ys(b.values());
  const bool same_shape = std::ranges::equal(a.shape(), b.shape());
  v1::Difference difference;
  if (same_shape) {
    MeasureGaps(xs, ys, difference);
  } else {
    difference.set_mismatch(absl::StrCat("A returns the shape [", absl::StrJoin(a.shape(), ", "),
                                         "], and B [", absl::StrJoin(b.shape(), ", "), "]"));
  }
  FindRelation(xs, ys, same_shape, margin, difference);
  return difference;
}

}  // namespace census
