// From tensors to the summaries that a comparison goes by.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/worker/formats/subject.h"

namespace census {

// Returns the summary of any tensor. `with_values` keeps them too, if they are few.
v1::Reading ReadingOf(const NamedTensor& array, bool with_values = false);

// Returns the largest gap between the finite values of two tensors, or 0 if their shapes differ.
double Drift(const at::Tensor& a, const at::Tensor& b);

// Returns the norm of the gap over that of `exact`, for the array where that is largest. Infinite
// where only `rounded` isn't finite, unless the exact value is beyond `largest`.
double RelativeError(std::span<const NamedTensor> rounded, std::span<const NamedTensor> exact,
                     double largest);

// Returns infinity if any value isn't finite, and else 0.
double Overflow(std::span<const NamedTensor> arrays);

// What is known of a random array from pairs of independent draws.
class Distribution {
 public:
  // A pair of unlike shapes adds nothing.
  void Add(const at::Tensor& first, const at::Tensor& second);
  bool varies() const { return varies_; }
  // Adds the statistics of the values' level and spread, and of a matrix's orthogonality, unless
  // there is no spread. With `structure`, also those that show which values are drawn together.
  void Describe(bool structure, v1::Reading& reading) const;

 private:
  // For each statistic, its value on each pair.
  std::vector<std::vector<double>> samples_;
  bool varies_ = false;
};

}  // namespace census
