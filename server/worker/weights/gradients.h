#pragma once

#include <functional>
#include <memory>

#include "server/worker/weights/weights.h"

namespace census {

// The gradients that a colouring asks for: those of the function that a call computes, whatever
// its code says about detaching or backward passes.
class Gradients {
 public:
  // Throws Refusal if the code refuses the call. All arguments must outlive it.
  Gradients(Subject& subject, std::function<std::unique_ptr<Instance>()> construct,
            const WeightOrder& order, const v1::Arguments& arguments, bool swaps_axes);

  const std::vector<NamedTensor>& weights() const { return weights_; }

  // Returns zeros where there is no backward pass.
  std::vector<double> operator()(std::span<const double> values, uint64_t round);

 private:
  void Renew();
  // Of the first array that it returns, which is the one that a family is about.
  at::Tensor WeightedSum(std::span<const double> values, uint64_t round);

  Subject& subject_;
  const std::function<std::unique_ptr<Instance>()> construct_;
  const WeightOrder& order_;
  const v1::Arguments& arguments_;
  const bool swaps_axes_;
  const std::vector<at::Tensor> inputs_;
  std::unique_ptr<Instance> instance_;
  std::vector<NamedTensor> weights_;
  std::vector<NamedTensor> in_use_;
  int calls_ = 0;
  // An instance that has been called holds on to something, such as a table made from its weights.
  bool remembers_ = false;
};

}  // namespace census
