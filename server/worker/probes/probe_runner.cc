#include "server/worker/probes/probe_runner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "server/core/arguments.h"
#include "server/core/battery.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

constexpr int kUnrelatedVariant = 1000;
constexpr double kNoise = 1e-11;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Arrays Copies(const Arrays& arrays) {
  Arrays copies;
  for (const at::Tensor& array : arrays) copies.push_back(array.clone());
  return copies;
}

}  // namespace

ProbeRunner::ProbeRunner(Subject& subject, const Device& device, const v1::Arguments& arguments,
                         Nature nature)
    : subject_(subject),
      device_(device),
      nature_(nature),
      finder_(subject, {.is_archive = nature.is_archive}) {
  finder_.OrderFor(arguments);
}

Setup ProbeRunner::SetupFor(const v1::Arguments& arguments, double scale) {
  return {.arguments = arguments, .inputs = ProbeInputs(arguments, scale)};
}

const Colouring* ProbeRunner::ColouringFor(const Setup& setup) {
  if (setup.weights.rule != WeightChoice::Rule::kByFunction) return nullptr;
  return finder_.ColouringFor(setup.roles_from.value_or(setup.arguments), setup.weights.zero_biases,
                              setup.swaps_axes);
}

void ProbeRunner::Prepare(const Setup& setup) {
  Origin origin = {.constructor = ConstructorIdentity(setup.arguments),
                   .mode = setup.mode,
                   .seed = setup.construction_seed,
                   .weights = setup.weights};
  std::optional<Origin> last = std::exchange(origin_, std::nullopt);
  // Finding the weights makes instances too, and two large ones may not fit in memory.
  if (!last || last->constructor != origin.constructor) instance_.reset();
  origin.colouring = ColouringFor(setup);
  origin.order = &finder_.OrderFor(
      origin.colouring != nullptr ? setup.roles_from.value_or(setup.arguments) : setup.arguments);
  if (last != origin || !instance_->IsAsRemembered()) {
    instance_.reset();
    instance_ = finder_.Construct(setup.arguments, setup.mode, setup.construction_seed);
    Fill(WeightsOf(*instance_, *origin.order), *origin.order, setup.weights, origin.colouring);
    instance_->Remember();
  }
  origin_ = std::move(origin);
}

Returned ProbeRunner::Call(const Device& device, const Setup& setup, const Arrays& inputs,
                           Observer* observer) {
  subject_.Seed(setup.call_seed);
  const Promotion promotion(observer);
  Returned returned = device.Call(*instance_, setup.arguments, inputs);
  met_rounded_values_ |= promotion.met_rounded_values();
  return returned;
}

Observation ProbeRunner::Run(const Setup& setup) {
  Prepare(setup);
  return RunAgain(setup);
}

Observation ProbeRunner::RunAfresh(const Setup& setup) {
  origin_.reset();
  return Run(setup);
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
  if (setup.swaps_axes)
    std::ranges::transform(observed.inputs, observed.inputs.begin(), WithAxesSwapped);
  observed.returned = Call(device_, setup, observed.inputs);
  observed.drew_random_numbers = random_state() != undrawn;
  if (observed.returned.arrays.empty())
    throw Refusal(v1::OUTCOME_UNDIGESTED, v1::STAGE_CALL, "it returned no array");
  for (at::Tensor& array : observed.returned.arrays)
    array = Widen(setup.swaps_axes ? WithAxesSwapped(array) : array).clone();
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

bool ProbeRunner::RunsOnShapesAlone(const Setup& setup) {
  Prepare(setup);
  // The instance may keep an input, and is of no use after that.
  origin_.reset();
  const Arrays inputs = Copies(setup.inputs);
  for (const at::Tensor& input : inputs) {
    c10::StorageImpl& storage = *input.storage().unsafeGetStorageImpl();
    storage.release_data_and_set_meta_custom_data_ptr_error_msg_("it reads an input's values");
  }
  return IsAccepted([&] { Call(Device(), setup, inputs); });
}

Dataflow ProbeRunner::Trace(const Setup& setup) {
  origin_.reset();
  Prepare(setup);
  const Arrays inputs = Copies(setup.inputs);
  Dataflow graph(inputs, TensorsOf(Weights(setup)), [this] { return instance_->Here(); });
  // On the CPU, so that its operations are the same everywhere.
  graph.Return(Call(Device(), setup, inputs, &graph).arrays);
  return graph;
}

at::Tensor Unrelated(const at::Tensor& input, double scale, int variant) {
  if (input.scalar_type() == at::kBool) return input.logical_not();
  v1::Array array;
  for (const int64_t size : input.sizes()) array.add_shape(static_cast<int>(size));
  const bool is_whole = at::isIntegralType(input.scalar_type(), /*includeBool=*/false);
  array.set_dtype(is_whole ? "int64" : "float64");
  const at::Tensor other = MakeInput(array, kUnrelatedVariant + variant);
  if (is_whole)
    return input.add(other.remainder(3).add(1))
        .remainder(battery::kIntBound)
        .to(input.scalar_type());
  return other.mul(scale).to(input.scalar_type());
}

double Gap(const at::Tensor& a, const at::Tensor& b, double least_scale) {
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
  return gap > kNoise * std::max(scale, least_scale) ? gap : 0;
}

double Gap(const Observation& a, const Observation& b) {
  if (a.returned.arrays.size() != b.returned.arrays.size()) return kInfinity;
  double gap = 0;
  for (size_t i = 0; i < a.returned.arrays.size(); ++i)
    gap = std::max(gap, Gap(a.returned.arrays[i], b.returned.arrays[i]));
  return gap;
}

}  // namespace census
