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

// What the tensors of an instance are to hold. Making a plan changes none of them.
struct WeightPlan {
  struct Entry {
    // Among the tensors that the plan was made for.
    size_t index;
    at::Tensor values;
  };
  std::vector<Entry> entries;
  // The other float tensors keep their values, plus this.
  double shift_of_others = 0;
};

// Returns the same numbers for every parameter, so that only the computation tells them apart.
// `uses` orients those that it lists.
WeightPlan PlanAlike(std::span<const at::Tensor> parameters, std::span<const WeightUse> uses);

// Returns the canonical numbers, dealt out in `order`. Throws Refusal if that is for more
// parameters.
WeightPlan PlanByOrder(std::span<const at::Tensor> parameters, std::span<const WeightUse> order,
                       const WeightChoice& choice);

// Leaves the float ones in float64. Requires tensors like those that the plan was made for.
void Apply(const WeightPlan& plan, std::span<const at::Tensor> tensors);

// For tensors in the shapes of the parameters, returns the values of the matrices and of the
// vectors, each in the order in which PlanByOrder deals them out.
std::pair<at::Tensor, at::Tensor> InOrder(std::span<const at::Tensor> tensors,
                                          std::span<const WeightUse> order);

// The ways in which authors pack two or three projections into one matrix.
std::vector<Repacking> Repackings(std::span<const at::Tensor> parameters,
                                  std::span<const WeightUse> order, int heads);

}  // namespace census
