#include "server/worker/tensors/device.h"

#include <ATen/Context.h>
#include <ATen/ops/zeros.h>
#include <absl/strings/match.h>
#include <c10/core/AutogradState.h>

namespace census {
namespace {

std::optional<at::Device> started_gpu;
std::optional<at::Device> current;

// For each call, since submitted code may have asked for speed instead.
void MakeGpuExact() {
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(false);
  context.setAllowTF32CuDNN(false);
  // Those two leave cuDNN to follow `torch.backends.fp32_precision`.
  for (const auto op : {at::Float32Op::MATMUL, at::Float32Op::CONV, at::Float32Op::RNN})
    context.setFloat32Precision(at::Float32Backend::CUDA, op, at::Float32Precision::IEEE);
  context.setBenchmarkCuDNN(false);
  context.setDeterministicCuDNN(true);
  // An operation that has no deterministic kernel still runs.
  context.setDeterministicAlgorithms(true, /*warn_only=*/true);
  // Its thread for a GPU would neither promote nor gather.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

}  // namespace

bool IsOutOfMemory(std::string_view error) {
  // The last is torch failing to list a full GPU's processes, which the sandbox denies.
  return absl::StrContains(error, "can't allocate memory") ||
         absl::StrContains(error, "CUDA out of memory") ||
         absl::StrContains(error, "NVML_SUCCESS ==");
}

Device::Stay::Stay(const Device& gpu)
    : outer_(std::exchange(current, gpu.device_)), gathering_(gpu.device_) {
  MakeGpuExact();
}

Device::Stay::~Stay() { current = outer_; }

void Device::SetGpu(int index) {
  started_gpu = at::Device(at::kCUDA, static_cast<at::DeviceIndex>(index));
  // Before a reused child remembers its settings.
  MakeGpuExact();
}

Device Device::Gpu() {
  Device gpu;
  gpu.device_ = started_gpu.value_or(at::kCPU);
  return gpu;
}

at::Device Device::Current() { return current.value_or(at::kCPU); }

Returned Device::Call(Instance& instance, const v1::Arguments& arguments,
                      std::span<const at::Tensor> arrays) const {
  if (device_.is_cpu()) return instance.Call(arguments, arrays, "");
  try {
    for (const at::Tensor& parameter : instance.Parameters()) {
      if (parameter.is_cpu()) parameter.set_data(parameter.detach().to(device_));
    }
    std::vector<at::Tensor> moved;
    for (const at::Tensor& array : arrays) moved.push_back(array.to(device_));
    Returned returned;
    {
      const Stay stay(*this);
      returned = instance.Call(arguments, moved, "");
    }
    for (size_t i = 0; i < arrays.size(); ++i) arrays[i].set_data(moved[i].detach().cpu());
    for (at::Tensor& array : returned.arrays) {
      if (array.is_cuda()) array = array.cpu();
    }
    return returned;
  } catch (const c10::Error& error) {
    // Kernels run behind the code that launched them, so their errors may only show here.
    const std::string text = error.what_without_backtrace();
    const bool memory = IsOutOfMemory(text);
    Refusal refusal(memory ? v1::OUTCOME_OUT_OF_MEMORY : v1::OUTCOME_RAISED, v1::STAGE_CALL,
                    text.substr(0, text.find('\n')));
    refusal.answer.mutable_failure()->set_exception("RuntimeError");
    throw Refusal(refusal.answer);
  }
}

void Device::Seed(uint64_t seed) const {
  if (device_.is_cpu()) return;
  at::Generator generator = at::globalContext().defaultGenerator(device_);
  generator.set_current_seed(seed);
}

std::string Device::RandomState() const {
  return device_.is_cpu()
             ? ""
             : std::to_string(at::globalContext().defaultGenerator(device_).get_offset());
}

bool Device::IsBroken() const {
  try {
    if (!device_.is_cpu()) std::ignore = at::zeros({1}, device_).cpu();
    return false;
  } catch (const c10::Error&) {
    return true;
  }
}

}  // namespace census
