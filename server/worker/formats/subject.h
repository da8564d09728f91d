// What the three formats have in common, so that all tensor work is written once.
//
// Inside a job, failures are exceptions, as they are in Python and LibTorch.

#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ATen/core/TensorBody.h>

#include "server/core/messages.h"
#include "server/core/probes.h"

namespace census {

// The implementation failed, as opposed to the worker.
struct Refusal : std::exception {
  explicit Refusal(wire::Answer why) : answer(std::move(why)) {}
  Refusal(v1::Outcome outcome, v1::Stage stage, const std::string& message) {
    answer.set_outcome(outcome);
    answer.mutable_failure()->set_stage(stage);
    answer.mutable_failure()->set_message(message);
  }
  const char* what() const noexcept override { return answer.failure().message().c_str(); }

  wire::Answer answer;
};

// Returns whether the body ran without a Refusal. Running out of memory says nothing of the code,
// and is thrown on.
template <std::invocable Body>
bool IsAccepted(Body body) {
  try {
    body();
    return true;
  } catch (const Refusal& refusal) {
    if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
    return false;
  }
}

// What a call returned, flattened as in RawOutput.
struct Returned {
  std::string structure;
  std::string container;
  // The leaves that are no arrays.
  std::string others;
  std::vector<at::Tensor> arrays;
  // It is of a class whose name doesn't matter, as a dataclass is.
  bool is_object = false;
  // With each object as a leaf, as a cluster's digest has it. Null if there is no object.
  std::shared_ptr<const Returned> without_objects;
};

// A parameter or a buffer. It may be changed in place.
struct NamedTensor {
  // As in a state_dict.
  std::string name;
  at::Tensor tensor;
  bool is_parameter = false;
  // An earlier name has the same tensor.
  bool is_tied = false;
};

// Copies each of `from` into the tensor of its name. Unless both have the same names and shapes, it
// copies nothing, and returns the name of one that is in the way.
std::string CopyByName(std::span<const NamedTensor> from, std::span<const NamedTensor> to);

// A constructed implementation, in the mode that it was constructed for. Its methods throw Refusal.
class Instance {
 public:
  virtual ~Instance() = default;

  // Returns what it returns. Only the call's part of `arguments` counts, and `arrays` stand for its
  // arrays, in positional order. An empty `method` calls the implementation itself.
  virtual Returned Call(const v1::Arguments& arguments, std::span<const at::Tensor> arrays,
                        const std::string& method) = 0;
  // Returns its parameters and then its buffers, in the same order for every instance of a subject.
  std::vector<NamedTensor> State();
  // The same for its parameters alone, each once.
  std::vector<at::Tensor> Parameters();
  // Returns the tensors of its state_dict.
  virtual std::vector<NamedTensor> Saved() = 0;
  // Loads a state_dict strictly. Returns why it doesn't load, or "".
  virtual std::string Load(std::span<const NamedTensor> state) = 0;
  // Puts it in evaluation mode, with the state that training left.
  virtual void LeaveTraining() = 0;
  // Notes all that it holds, so that IsAsRemembered can tell whether calls have left anything in
  // it.
  virtual void Remember() {}
  // Requires Remember. False also where it can't tell.
  virtual bool IsAsRemembered() { return false; }
  // During a call: the innermost line of submitted code that is running.
  virtual v1::Location Here() = 0;

 private:
  // As State, with no ties marked.
  virtual std::vector<NamedTensor> ListState() = 0;
};

// A loaded implementation. Its methods throw Refusal.
class Subject {
 public:
  virtual ~Subject() = default;

  // Returns arguments that it runs with. If there are none, the refusal has those that got
  // furthest.
  virtual v1::Arguments Fit() = 0;

  // Puts the arguments in the order of their signatures, and adds the defaults.
  virtual v1::Arguments Complete(const v1::Arguments& arguments) = 0;

  // Returns its side of a comparison. `arguments` are the fit's, or the other side's base.
  virtual wire::Plan Plan(const wire::PlanRequest& request, const v1::Arguments& arguments) = 0;

  // Returns the arguments of the battery's probes. With `as_given`, only the input's sizes and the
  // limits on them change. Requires complete arguments.
  virtual wire::ProbedArguments ArgumentsToProbe(const v1::Arguments& arguments, bool as_given);

  // Seeds every generator of random numbers that it can reach.
  virtual void Seed(uint64_t seed) = 0;

  // Tells how far those generators have been drawn from since then. It may draw from them itself.
  virtual std::string RandomState() = 0;

  // Prepares for instances in float64, which is torch's default dtype by now.
  virtual void Promote() = 0;

  // Requires complete arguments.
  virtual std::unique_ptr<Instance> Construct(const v1::Arguments& arguments, Mode mode) = 0;

  // Returns what the self-checks bring, and the scripts that show findings of `so_far`. No instance
  // can be constructed afterwards. Requires complete arguments.
  virtual wire::Probing CheckItself(const v1::Arguments& arguments, const wire::Probing& so_far);

  // Whether it is an archive whose dropout and batch norm are fixed as they were in training.
  virtual bool IsFixedInTraining() = 0;

  // What has been changed so far to make it run.
  virtual std::vector<std::string> Adaptations() = 0;

  // The names of the Triton kernels that it has launched so far.
  virtual std::vector<std::string> Kernels() { return {}; }
};

}  // namespace census
