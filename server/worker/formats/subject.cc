#include "server/worker/formats/subject.h"

#include <algorithm>
#include <set>

#include "server/core/findings.h"
#include "server/worker/formats/python_subject.h"

namespace census {

std::string CopyByName(std::span<const NamedTensor> from, std::span<const NamedTensor> to) {
  for (const auto& [some, others] : {std::pair(from, to), std::pair(to, from)}) {
    for (const NamedTensor& entry : some) {
      const auto twin = std::ranges::find(others, entry.name, &NamedTensor::name);
      if (twin == others.end() || twin->tensor.sizes() != entry.tensor.sizes()) return entry.name;
    }
  }
  for (const NamedTensor& entry : to)
    entry.tensor.variable_data().copy_(
        std::ranges::find(from, entry.name, &NamedTensor::name)->tensor);
  return "";
}

std::vector<NamedTensor> Instance::State() {
  std::vector<NamedTensor> state = ListState();
  for (std::set<const c10::TensorImpl*> seen; NamedTensor& entry : state)
    entry.is_tied = !seen.insert(entry.tensor.unsafeGetTensorImpl()).second;
  return state;
}

std::vector<at::Tensor> Instance::Parameters() {
  std::vector<at::Tensor> parameters;
  for (NamedTensor& entry : State()) {
    if (entry.is_parameter && !entry.is_tied) parameters.push_back(std::move(entry.tensor));
  }
  return parameters;
}

wire::ProbedArguments Subject::ArgumentsToProbe(const v1::Arguments& arguments, bool /*as_given*/) {
  wire::ProbedArguments probed;
  *probed.mutable_usual() = arguments;
  for (v1::Arguments& far : Vary("far", arguments, {probes::kFarLength}))
    *probed.add_far() = std::move(far);
  for (v1::Arguments& other : Vary("sizes", arguments, {probes::kOtherWidth, probes::kOtherHeads}))
    *probed.add_other_sizes() = std::move(other);
  return probed;
}

wire::Probing Subject::CheckItself(const v1::Arguments& /*arguments*/,
                                   const wire::Probing& /*so_far*/) {
  return NoSelfChecks("self-checks need source code, and this is an archive");
}

}  // namespace census
