#include "server/worker/formats/subject.h"

#include <set>

namespace census {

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

}  // namespace census
