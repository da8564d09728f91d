// Finds the role of each scalar weight from the function alone, by colour refinement.
//
// Weights of one colour get one value. Those whose gradients then differ play different roles, so
// the colour splits. What no gradient tells apart is a symmetry, such as two hidden units: one of
// them gets a colour of its own, and refinement goes on. Nothing depends on where a weight is
// stored, so two layouts of one function end with the same colours in the same roles.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>

namespace census {

// Returns the gradient, at these weights, of a weighted sum of the outputs. Each round has its own
// sum, so that two gradients which are equal by chance in one are not in the next. It may throw.
using GradientAt =
    absl::FunctionRef<std::vector<double>(std::span<const double> weights, uint64_t round)>;

class Colouring {
 public:
  // What a weight may be. This is its first colour.
  enum class Kind : uint8_t { kZero, kParameter, kState, kPositiveState };

  // The order of `kinds` only decides which of two symmetric weights is which.
  explicit Colouring(std::vector<Kind> kinds);

  // Gives each weight that reaches the output a colour of its own. Returns false if that takes more
  // than `passes` gradients, or if no weight has one. It can be called again with another input,
  // for the weights that only that reaches.
  bool Refine(GradientAt gradient_at, int passes);

  // Chooses the scale of the values, as the one at which the weights matter most evenly. Returns
  // false if at each, much of the function is out of sight.
  bool ChooseScale(GradientAt gradient_at);

  size_t size() const { return colours_.size(); }
  // Whether any gradient has reached the weight. Only then do the next two tell its role.
  bool IsSeen(size_t weight) const { return colours_[weight] > kLastKind; }
  uint64_t ColourOf(size_t weight) const { return colours_[weight]; }
  double ValueOf(size_t weight) const { return ValueOf(weight, 0, scale_); }

 private:
  static constexpr uint64_t kLastKind = static_cast<uint64_t>(Kind::kPositiveState);

  double ValueOf(size_t weight, uint64_t round, double scale) const;
  std::vector<double> Values(uint64_t round, double scale) const;
  // Returns whether any colour has split.
  bool Split(std::span<const double> gradient, double largest);
  // Returns whether there was a tie that this gradient shows clearly enough to be a symmetry.
  bool BreakATie(std::span<const double> gradient, double largest);
  void Recolour(std::span<const size_t> weights, uint64_t parent, uint64_t number);

  std::vector<Kind> kinds_;
  std::vector<uint64_t> colours_;
  // By colour, the weights that share it, in their order. Those that are unseen count as tied.
  std::map<uint64_t, std::vector<size_t>> ties_;
  // The colour from which one weight was last singled out.
  uint64_t singled_from_ = 0;
  uint64_t round_ = 0;
  double scale_ = 0;
};

}  // namespace census
