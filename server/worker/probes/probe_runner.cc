#include "server/worker/probes/probe_runner.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/limits.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr double kNoise = 1e-11;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Arrays Copies(const Arrays& arrays) {
  Arrays copies;
  for (const at::Tensor& array : arrays) copies.push_back(array.clone());
  return copies;
}

std::string ConstructorKey(const v1::Arguments& arguments) {
  v1::Arguments init;
  *init.mutable_init() = arguments.init();
  return ArgumentsIdentity(init);
}

}  // namespace

ProbeRunner::ProbeRunner(Subject& subject, const Device& device, const v1::Arguments& arguments,
                         Traits traits)
    : subject_(subject), device_(device), traits_(traits) {
  {
    const Promotion promotion;
    subject_.Promote();
  }
  const std::vector<WeightUse>& order = OrderFor(arguments);
  const auto heads = arguments.sizes().find("heads");
  repackings_ = Repackings(instance_->Parameters(), order,
                           heads == arguments.sizes().end() ? 2 : heads->second);
}

Setup ProbeRunner::SetupFor(const v1::Arguments& arguments, double scale) {
  Setup setup{.arguments = arguments};
  for (int variant = 0; v1::Array& array : CallArrays(arguments)) {
    const bool is_float = array.dtype().find("float") != std::string::npos;
    const bool is_complex = array.dtype().starts_with("complex");
    if (is_float || is_complex) array.set_dtype(is_float ? "float64" : "complex128");
    const at::Tensor input = MakeInput(array, ++variant);
    setup.inputs.push_back(is_float ? input.mul(scale) : input);
  }
  return setup;
}

void ProbeRunner::Construct(const v1::Arguments& arguments, Mode mode, uint64_t seed) {
  // An archive is only copied. Its float32 values are widened when used, which shows that they are.
  std::optional<Promotion> promotion;
  if (!traits_.is_archive) promotion.emplace();
  instance_.reset();
  subject_.Seed(seed);
  instance_ = subject_.Construct(arguments, mode);
}

std::vector<WeightUse> ProbeRunner::FindOrder(const v1::Arguments& arguments,
                                              std::span<const WeightUse> orientations) {
  Construct(arguments, {}, 0);
  const Arrays parameters = instance_->Parameters();
  if (parameters.empty()) return {};
  int64_t count = 0;
  for (const at::Tensor& parameter : parameters) count += parameter.numel();
  if (count > limits::kProbedParameters) {
    throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CONSTRUCT,
                  absl::StrCat("it has over ", limits::kProbedParameters, " parameters"));
  }
  Apply(PlanAlike(parameters, orientations), parameters);
  const Setup setup = SetupFor(arguments);
  Dataflow graph(setup.inputs, parameters);
  graph.Return(Call(setup, setup.inputs, &graph).arrays);
  std::vector<WeightUse> order = OrderWeights(graph, parameters);
  // Values break ties in the order, so matrices must have been filled the right way round.
  const bool any_transposed =
      std::ranges::any_of(order, [](const WeightUse& use) { return use.contracted_axis >= 0; });
  return any_transposed && orientations.empty() ? FindOrder(arguments, order) : order;
}

const std::vector<WeightUse>& ProbeRunner::OrderFor(const v1::Arguments& arguments) {
  const std::string key = ConstructorKey(arguments);
  if (!orders_.contains(key)) orders_.emplace(key, FindOrder(arguments));
  return orders_.at(key);
}

void ProbeRunner::Prepare(const Setup& setup) {
  const std::vector<WeightUse>& order = OrderFor(setup.arguments);
  // Always a new instance: one that has been called may have cached what its weights gave.
  Construct(setup.arguments, setup.mode, setup.construction_seed);
  const Arrays parameters = instance_->Parameters();
  Apply(PlanByOrder(parameters, order, setup.weights), parameters);
}

Returned ProbeRunner::Call(const Setup& setup, const Arrays& inputs, Observer* observer) {
  subject_.Seed(setup.call_seed);
  const Promotion promotion(observer);
  Returned returned =
      (observer != nullptr ? Device() : device_).Call(*instance_, setup.arguments, inputs);
  met_rounded_values_ |= promotion.met_rounded_values();
  return returned;
}

Observation ProbeRunner::Run(const Setup& setup) {
  Prepare(setup);
  return RunAgain(setup);
}

Observation ProbeRunner::RunAgain(const Setup& setup) {
  const auto random_state = [&] { return subject_.RandomState() + device_.RandomState(); };
  device_.Seed(setup.call_seed);
  std::string& undrawn = undrawn_states_[setup.call_seed];
  if (undrawn.empty()) {
    subject_.Seed(setup.call_seed);
    undrawn = random_state();
  }
  Observation observed{.inputs = Copies(setup.inputs)};
  observed.returned = Call(setup, observed.inputs, nullptr);
  observed.drew_random_numbers = random_state() != undrawn;
  if (observed.returned.arrays.empty())
    throw Refusal(v1::OUTCOME_UNDIGESTED, v1::STAGE_CALL, "it returned no array");
  for (at::Tensor& array : observed.returned.arrays) array = Widen(array).clone();
  return observed;
}

std::pair<Setup, Observation> ProbeRunner::RunFirstAccepted(const std::vector<Setup>& setups) {
  std::exception_ptr first;
  for (const Setup& setup : setups) {
    try {
      return {setup, Run(setup)};
    } catch (const Refusal& refusal) {
      if (refusal.answer.outcome() == v1::OUTCOME_OUT_OF_MEMORY) throw;
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
  throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CALL, "its input has no such axis");
}

wire::Trace ProbeRunner::Trace(const Setup& setup) {
  Prepare(setup);
  const Arrays inputs = Copies(setup.inputs);
  Dataflow graph(inputs, instance_->Parameters(), [this] { return instance_->Here(); });
  graph.Return(Call(setup, inputs, &graph).arrays);
  return graph.trace();
}

double Gap(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes()) return kInfinity;
  const at::Tensor wide_a = Widen(a);
  const at::Tensor wide_b = Widen(b);
  const std::span xs = ValuesOf(wide_a);
  const std::span ys = ValuesOf(wide_b);
  double gap = 0;
  double scale = 0;
  for (size_t i = 0; i < xs.size(); ++i) {
    if (std::isfinite(xs[i])) scale = std::max(scale, std::abs(xs[i]));
    if (xs[i] == ys[i] || (std::isnan(xs[i]) && std::isnan(ys[i]))) continue;
    gap = std::max(gap, std::isfinite(xs[i] - ys[i]) ? std::abs(xs[i] - ys[i]) : kInfinity);
  }
  return gap > kNoise * std::max(scale, 1e-3) ? gap : 0;
}

double Gap(const Observation& a, const Observation& b) {
  if (a.returned.arrays.size() != b.returned.arrays.size()) return kInfinity;
  double gap = 0;
  for (size_t i = 0; i < a.returned.arrays.size(); ++i)
    gap = std::max(gap, Gap(a.returned.arrays[i], b.returned.arrays[i]));
  return gap;
}

std::vector<std::string> ArrayNames(const v1::Arguments& arguments) {
  std::vector<std::string> names;
  for (const v1::Argument& argument : arguments.call()) {
    v1::Arguments single;
    *single.add_call() = argument;
    names.resize(names.size() + CallArrays(single).size(), argument.name());
  }
  return names;
}

}  // namespace census
