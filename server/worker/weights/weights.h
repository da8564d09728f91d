// Canonical weights: the same numbers for the same computation, whatever its own initialisation.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/worker/weights/weight_order.h"

namespace census {

// Another order for the rows of one matrix, and of its bias.
struct Repacking {
  // The matrix's position in the order of weights.
  size_t weight;
  // Row i gets the canonical row rows[i].
  std::vector<int64_t> rows;
  std::string description;
};

struct WeightChoice {
  // Biases take no numbers from the stream then, as if they weren't there.
  bool zero_biases = false;
  // Added to the parameters that are not in the order, to see whether they matter after all.
  double shift_of_others = 0;
  std::optional<Repacking> repacking;
};

// Gives every parameter the same numbers, so that only the computation tells them apart.
// `uses` orients those that it lists.
void FillAlike(std::span<const at::Tensor> parameters, std::span<const WeightUse> uses);

void FillCanonically(std::span<const at::Tensor> parameters, std::span<const WeightUse> order,
                     const WeightChoice& choice);

// The ways in which authors pack two or three projections into one matrix.
std::vector<Repacking> Repackings(std::span<const at::Tensor> parameters,
                                  std::span<const WeightUse> order, int heads);

}  // namespace census
