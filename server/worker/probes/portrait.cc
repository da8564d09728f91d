#include "server/worker/probes/portrait.h"

#include <algorithm>
#include <cmath>

#include "server/core/battery.h"
#include "server/core/shared_input.h"
#include "server/worker/formats/python_subject.h"
#include "server/worker/probes/steps.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

using probes::kLongLength;
using Rule = WeightChoice::Rule;

constexpr int kSums = 12;
// Of a sum, so that it is the same under any CPU kernels.
constexpr int kKeptBits = 12;

// No other axis has the long probe's length, so this needs no knowledge of the layout.
std::optional<int64_t> LongAxis(const at::Tensor& array) {
  const at::IntArrayRef sizes = array.sizes();
  const auto* axis = std::ranges::find(sizes, kLongLength);
  return axis == sizes.end() ? std::nullopt : std::optional(axis - sizes.begin());
}

// Measures how the positions of a sequence reach each other.
class Positions {
 public:
  Positions(ProbeRunner& runner, Setup setup, at::Tensor output)
      : runner_(runner), setup_(std::move(setup)), output_(std::move(output)) {}

  void Measure(v1::Traits& traits) {
    traits.set_has_sequence(true);
    constexpr int kLast = kLongLength - 1;
    constexpr int kMiddle = (kLast / 2) + 1;
    const std::vector<int> from_first = ReachOf(0);
    const std::vector<int> from_middle = ReachOf(kMiddle);
    const size_t widest = std::max(from_first.size(), from_middle.size());
    const bool mixes = widest > 1 && !from_middle.empty();
    traits.set_causal(mixes && from_middle.front() == kMiddle && ReachOf(kLast).size() == 1);
    const bool is_local =
        mixes && !from_first.empty() && from_first.back() < kLast && from_middle.front() > 0;
    if (is_local) traits.set_window(static_cast<int>(widest));
    traits.set_depends_on_position(!FollowsASwap(traits.causal() || is_local));
  }

 private:
  at::Tensor OutputAfter(absl::FunctionRef<void(const at::Tensor&, int64_t)> change) {
    Setup setup = setup_;
    for (at::Tensor& input : setup.inputs) {
      const std::optional<int64_t> axis = LongAxis(input);
      // An array with two such axes is a mask or a graph.
      if (!axis || input.scalar_type() == at::kBool ||
          std::ranges::count(input.sizes(), kLongLength) > 1)
        continue;
      input = input.clone();
      change(input, *axis);
    }
    return runner_.Run(setup).returned.arrays.front();
  }

  // The positions of the output that one of the input changes.
  std::vector<int> ReachOf(int position) {
    const std::optional<int64_t> axis = LongAxis(output_);
    if (!axis) return {};
    const at::Tensor changed = OutputAfter([&](const at::Tensor& input, int64_t along) {
      const at::Tensor there = input.select(along, position);
      input.is_floating_point() || input.is_complex()
          ? there.mul_(-1.5)
          : there.add_(1).remainder_(battery::kIntBound);
    });
    std::vector<int> reached;
    for (int i = 0; i < kLongLength && changed.sizes() == output_.sizes(); ++i) {
      if (Gap(output_.select(*axis, i), changed.select(*axis, i)) > 0) reached.push_back(i);
    }
    return reached;
  }

  // Whether swapping two positions only swaps their outputs. Where a position doesn't see all
  // others, it asks the one after the two, which sees both.
  bool FollowsASwap(bool sees_some) {
    constexpr int kFirst = 17;
    const auto swap = [](const at::Tensor& array, int64_t axis) {
      const at::Tensor pair = array.narrow(axis, kFirst, 2);
      pair.copy_(pair.flip(axis));
    };
    const at::Tensor swapped = OutputAfter(swap);
    const std::optional<int64_t> axis = LongAxis(output_);
    if (!axis || swapped.sizes() != output_.sizes()) return Gap(output_, swapped) == 0;
    if (sees_some)
      return Gap(output_.select(*axis, kFirst + 2), swapped.select(*axis, kFirst + 2)) == 0;
    for (int64_t along = 0; along < swapped.dim(); ++along) {
      if (swapped.size(along) == kLongLength) swap(swapped, along);
    }
    return Gap(output_, swapped) == 0;
  }

  ProbeRunner& runner_;
  const Setup setup_;
  const at::Tensor output_;
};

void CountWeights(ProbeRunner& runner, const Setup& last, v1::Portrait& portrait) {
  v1::Traits& traits = *portrait.mutable_traits();
  const std::vector<NamedTensor> weights = runner.Weights(last);
  for (const WeightUse& use : runner.OrderFor(last).uses) {
    const NamedTensor& weight = weights.at(use.parameter);
    const int64_t count = weight.is_parameter ? weight.tensor.numel() : 0;
    traits.set_weight_count(traits.weight_count() + count);
    if (IsBias(weight, use)) traits.set_bias_count(traits.bias_count() + count);
    if (use.is_contracted) portrait.set_matrix_weight_count(portrait.matrix_weight_count() + count);
  }
}

void Sketch(const at::Tensor& output, v1::Portrait& portrait) {
  for (const int64_t size : output.sizes()) portrait.add_shape(static_cast<int>(size));
  for (uint64_t stream = battery::kSumStream; stream < battery::kSumStream + kSums; ++stream) {
    double sum = 0;
    for (uint64_t i = 0; const double value : ValuesOf(output))
      sum += FloatAt(stream, i++) * (std::isfinite(value) ? value : 0);
    int exponent = 0;
    const double fraction = std::frexp(sum, &exponent);
    portrait.add_sums(std::ldexp(std::rint(std::ldexp(fraction, kKeptBits)), exponent - kKeptBits));
  }
}

}  // namespace

v1::Portrait PortraitOf(ProbeRunner& runner, const v1::Arguments& arguments) {
  v1::Portrait portrait;
  Setup plain = ProbeRunner::SetupFor(arguments);
  plain.weights.rule = Rule::kPlain;
  Sketch(runner.Run(plain).returned.arrays.front(), portrait);
  CountWeights(runner, plain, portrait);

  Setup traced = ProbeRunner::SetupFor(arguments);
  std::vector<Setup> longer;
  for (const v1::Arguments& own : Vary("long", arguments, {kLongLength}))
    longer.push_back(ProbeRunner::SetupFor(own));
  IsAccepted([&] {
    auto [setup, observed] = runner.RunFirstAccepted(longer);
    v1::Traits measured = portrait.traits();
    // The first axis of an input of rank 2 is usually a batch.
    if (setup.inputs.front().dim() > 2 || !setup.inputs.front().is_floating_point())
      Positions(runner, setup, observed.returned.arrays.front()).Measure(measured);
    *portrait.mutable_traits() = measured;
    traced = std::move(setup);
  });
  // An image's three channels leave the fit only one head.
  const bool was_given_one_head =
      arguments.sizes().contains("heads") && arguments.sizes().at("heads") == 1;
  const Dataflow graph = runner.Trace(traced);
  const auto parameters = std::ranges::count_if(runner.Weights(traced), &NamedTensor::is_parameter);
  const Steps steps = StepsOf(graph, {.input = traced.inputs.front(),
                                      .parameter_count = static_cast<int>(parameters),
                                      .tells_heads = !was_given_one_head});
  portrait.mutable_steps()->Add(steps.steps.begin(), steps.steps.end());
  portrait.set_projected_input_count(steps.projected_inputs);
  portrait.mutable_traits()->set_residual(steps.has_residual);
  return portrait;
}

}  // namespace census
