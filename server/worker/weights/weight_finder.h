// Works out, by calling a subject, what its canonical weights are.

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "server/worker/weights/weights.h"

namespace census {

// All calls stay on the CPU, so that the answers are the same everywhere. Methods throw Refusal.
class WeightFinder {
 public:
  struct Options {
    bool is_archive = false;
    // For one colouring, in rough microseconds as told from its operations. It is never timed.
    int64_t budget = 3'000'000;
  };

  // Promotes the subject, which must outlive it.
  WeightFinder(Subject& subject, Options options);

  // In float64, with weights that are there to be replaced.
  std::unique_ptr<Instance> Construct(const v1::Arguments& arguments, Mode mode, uint64_t seed);

  // These require complete arguments, and what they return lives as long as the finder.
  const WeightOrder& OrderFor(const v1::Arguments& arguments);
  // Of one forward and backward pass, in the units of the budget. 0 if it has no weights.
  int64_t CostOf(const v1::Arguments& arguments) { return Know(arguments).cost; }
  // Returns null for a function that is too large, or that colours can't describe.
  const Colouring* ColouringFor(const v1::Arguments& arguments, bool zero_biases = false,
                                bool swaps_axes = false);

 private:
  struct Known {
    WeightOrder order;
    int64_t cost = 0;
  };

  const Known& Know(const v1::Arguments& arguments, bool swaps_axes = false);
  // Fills in the uses and the cost. Returns the outputs under weights that treat all alike.
  Returned Walk(const v1::Arguments& arguments, bool swaps_axes, Known& known);
  bool RunsWithState(const v1::Arguments& arguments, bool swaps_axes, const WeightOrder& order);
  std::optional<Colouring> Colour(const v1::Arguments& arguments, bool zero_biases,
                                  bool swaps_axes);

  Subject& subject_;
  const Options options_;
  // By constructor arguments.
  std::map<std::string, Known> known_;
  // By all arguments, and how they are taken.
  std::map<std::string, std::optional<Colouring>> colourings_;
};

}  // namespace census
