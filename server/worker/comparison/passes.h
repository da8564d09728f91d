// A pass is one time through a probe's calls, on new instances. What the code raises is in what it
// shows. The functions throw Refusal only for a lack of memory.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/worker/comparison/measures.h"
#include "server/worker/comparison/specimen.h"

namespace census {

// What one instance showed of one aspect.
struct Shown {
  void Append(Specimen::Round round);
  // Runs `body`, and notes the lines that it ran. Returns whether the code hasn't raised so far.
  bool Watch(absl::FunctionRef<void()> body);

  v1::Showing showing;
  std::vector<NamedTensor> arrays;
  std::vector<wire::Observed::Lines> lines;
};
using Pass = std::map<v1::Aspect, Shown>;
// By aspect, and by the name of the array.
using Distributions = std::map<v1::Aspect, std::map<std::string, Distribution>>;

// Makes the calls on a loaded specimen, and shows its outputs and the state that they changed.
void Evaluate(Specimen& specimen, uint64_t seed, Shown& shown);

// Passes through one recipe in float64. The arguments must outlive it.
class Passes {
 public:
  // Beside an archive, whose mode is fixed, nothing runs in training mode.
  Passes(Subject& subject, const Recipe& recipe, bool beside_archive)
      : subject_(subject), recipe_(recipe), trains_(!beside_archive) {}

  // Adds training and gradients to a pass that has the output.
  void Complete(Pass& pass) const;
  // Returns a whole pass with that disturbance.
  Pass Disturbed(Disturbance disturbance) const;
  // Adds those of the aspect's arrays from these pairs of seeds, which count from 1.
  void MeasureDistributions(v1::Aspect aspect, uint64_t first_pair, uint64_t last_pair,
                            Distributions& distributions) const;
  // Returns Showing.outcomes for the output in evaluation or in training, from up to so many calls.
  std::vector<double> Outcomes(v1::Aspect aspect, int most_calls) const;

 private:
  void Train(Disturbance disturbance, uint64_t seed, Pass& pass) const;
  Pass Repeat(v1::Aspect aspect, Disturbance disturbance, uint64_t seed) const;
  void AddFurtherSeeds(Mode mode, Shown& shown) const;

  Subject& subject_;
  const Recipe& recipe_;
  const bool trains_;
};

}  // namespace census
