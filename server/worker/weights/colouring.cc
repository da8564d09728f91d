#include "server/worker/weights/colouring.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "server/core/battery.h"
#include "server/core/shared_input.h"

namespace census {
namespace {

// Relative to the largest gradient. Rounding stays far below this.
constexpr double kGradientNoise = 1e-9;
// A tie among gradients smaller than this may only be too faint to split.
constexpr double kClear = 1e-4;
// Rounds in a row that may bring nothing while seen weights are still tied.
constexpr int kPatience = 6;

// The rounds take turns. Whole layers share one value at first, so a negative one can switch off
// all ReLUs, and a large one can saturate all that follows.
struct Turn {
  double scale;
  bool is_positive;
};
constexpr std::array<Turn, 3> kTurns = {{{.scale = 0.12, .is_positive = true},
                                         {.scale = 0.3, .is_positive = false},
                                         {.scale = 0.1, .is_positive = false}}};

// The first suits a width of 8, and another must beat it by the margin.
constexpr std::array kScales = {0.35, 0.7, 0.18, 0.09};
// In powers of ten: how far a weight's gradient is below the largest, on average.
constexpr double kDimnessMargin = 0.25;
constexpr double kMostDimness = 4.5;
// Behind a ReLU that few items reach, many weights are switched off at any scale.
constexpr double kDimnessWhenOff = 4;

uint64_t Mixed(uint64_t a, uint64_t b) {
  uint64_t mixed = (a ^ (b * 0x9E3779B97F4A7C15U)) * 0xBF58476D1CE4E5B9U;
  mixed = (mixed ^ (mixed >> 29U)) * 0x94D049BB133111EBU;
  return mixed ^ (mixed >> 32U);
}

// Returns 0 if any is not finite.
double LargestOf(std::span<const double> gradient) {
  double largest = 0;
  for (const double slope : gradient) {
    if (!std::isfinite(slope)) return 0;
    largest = std::max(largest, std::abs(slope));
  }
  return largest;
}

}  // namespace

Colouring::Colouring(std::vector<Kind> kinds) : kinds_(std::move(kinds)) {
  for (size_t weight = 0; weight < kinds_.size(); ++weight) {
    colours_.push_back(static_cast<uint64_t>(kinds_[weight]));
    if (kinds_[weight] != Kind::kZero) ties_[colours_.back()].push_back(weight);
  }
}

double Colouring::ValueOf(size_t weight, uint64_t round, double scale) const {
  if (kinds_[weight] == Kind::kZero) return 0;
  const double normal = FloatAt(Mixed(colours_[weight], round), 0);
  if (kinds_[weight] == Kind::kPositiveState) return std::exp(battery::kLogSpread * normal);
  if (round == 0) return scale * normal;
  // A value near 0 would hide all that a layer of that colour does.
  const double size = scale * (0.5 + (0.6 * std::abs(normal)));
  return normal > 0 || kTurns.at(round % kTurns.size()).is_positive ? size : -size;
}

std::vector<double> Colouring::Values(uint64_t round, double scale) const {
  std::vector<double> values(colours_.size());
  for (size_t weight = 0; weight < values.size(); ++weight)
    values[weight] = ValueOf(weight, round, scale);
  return values;
}

void Colouring::Recolour(std::span<const size_t> weights, uint64_t parent, uint64_t number) {
  const uint64_t colour = Mixed(Mixed(parent, round_), number) | (kLastKind + 1);
  for (const size_t weight : weights) colours_[weight] = colour;
  if (weights.size() > 1) {
    std::vector<size_t>& tied = ties_[colour] = {weights.begin(), weights.end()};
    std::ranges::sort(tied);
  }
}

bool Colouring::Split(std::span<const double> gradient, double largest) {
  const double noise = kGradientNoise * largest;
  const auto slope = [&](size_t weight) { return gradient[weight]; };
  const auto is_flat = [&](size_t weight) { return std::abs(gradient[weight]) <= noise; };
  bool has_split = false;
  for (auto& [colour, tied] : std::exchange(ties_, {})) {
    const auto [least, most] = std::ranges::minmax(tied, {}, slope);
    const bool is_seen = colour > kLastKind;
    if (is_seen ? slope(most) - slope(least) <= noise : is_flat(least) && is_flat(most)) {
      ties_[colour] = std::move(tied);
      continue;
    }
    has_split = true;
    // Those without a gradient keep the colour and take no number, as if they weren't there: only
    // some implementations of attention have a bias for the keys, and it does nothing.
    const auto sloped = std::ranges::stable_partition(tied, is_flat);
    std::ranges::sort(sloped, {}, slope);
    uint64_t number = 0;
    for (auto start = sloped.begin(), end = start; start != sloped.end(); start = end) {
      do {
        ++end;
      } while (end != sloped.end() && slope(*end) - slope(*(end - 1)) <= noise);
      Recolour({start, end}, colour, ++number);
    }
    tied.erase(sloped.begin(), sloped.end());
    if (tied.size() > (is_seen ? 1 : 0)) ties_[colour] = std::move(tied);
    if (colour == singled_from_) singled_from_ = 0;
  }
  return has_split;
}

bool Colouring::BreakATie(std::span<const double> gradient, double largest) {
  const auto is_clear = [&](const auto& tie) {
    return tie.first > kLastKind && std::abs(gradient[tie.second.front()]) > kClear * largest;
  };
  // If the others stay alike once one is singled out, any order of them is as good as another.
  if (const auto rest = ties_.find(singled_from_); rest != ties_.end()) {
    if (!is_clear(*rest)) return false;
    const std::vector<size_t> tied = std::move(ties_.extract(rest).mapped());
    for (size_t i = 0; i < tied.size(); ++i) Recolour({&tied[i], 1}, singled_from_, i);
    return true;
  }
  std::optional<std::pair<size_t, uint64_t>> smallest;
  for (const auto& tie : ties_) {
    const std::pair rank(tie.second.size(), tie.first);
    if (is_clear(tie)) smallest = std::min(smallest.value_or(rank), rank);
  }
  if (!smallest) return false;
  singled_from_ = smallest->second;
  std::vector<size_t>& tied = ties_[singled_from_];
  Recolour({tied.data(), 1}, singled_from_, 0);
  tied.erase(tied.begin());
  if (tied.size() == 1) ties_.erase(singled_from_);
  return true;
}

bool Colouring::Refine(GradientAt gradient_at, int passes) {
  // What is still unseen gets a round of each turn, or one where all else is settled already.
  const int last_looks = round_ == 0 ? static_cast<int>(kTurns.size()) : 1;
  // The same whether or not there were unseen weights to look for.
  round_ += (1U << 20U) - (round_ % (1U << 20U)) + 1;
  for (int idle = 0; !ties_.empty();) {
    const bool is_settled = ties_.rbegin()->first <= kLastKind;
    if (is_settled && idle >= last_looks) break;
    if (idle == kPatience || passes-- == 0) return false;
    ++round_;
    const std::vector<double> gradient =
        gradient_at(Values(round_, kTurns.at(round_ % kTurns.size()).scale), round_);
    const double largest = LargestOf(gradient);
    const bool has_gained =
        largest > 0 && (Split(gradient, largest) || BreakATie(gradient, largest));
    idle = has_gained ? 0 : idle + 1;
  }
  return std::ranges::any_of(colours_, [](uint64_t colour) { return colour > kLastKind; });
}

bool Colouring::ChooseScale(GradientAt gradient_at) {
  std::optional<double> best;
  for (const double scale : kScales) {
    const std::vector<double> gradient = gradient_at(Values(0, scale), 0);
    const double largest = LargestOf(gradient);
    if (largest == 0) continue;
    double dimness = 0;
    double count = 0;
    for (size_t weight = 0; weight < gradient.size(); ++weight) {
      if (!IsSeen(weight)) continue;
      const double share = std::abs(gradient[weight]) / largest;
      dimness += share == 0 ? kDimnessWhenOff : -std::log10(std::max(share, kGradientNoise));
      ++count;
    }
    dimness /= count;
    if (!best || dimness < *best - kDimnessMargin) {
      best = dimness;
      scale_ = scale;
    }
  }
  return best && *best <= kMostDimness;
}

}  // namespace census
