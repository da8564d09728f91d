// Where calls are made. Instances, weights and inputs are always made on the CPU, so that every
// device gets the same numbers.

#pragma once

#include <optional>
#include <string>

#include "server/worker/formats/subject.h"
#include "server/worker/tensors/interceptor.h"

namespace census {

class Device {
 public:
  // While one lives, a GPU is the current device, computes exactly, and gathers operands.
  class Stay {
   public:
    explicit Stay(const Device& gpu);
    Stay(const Stay&) = delete;
    Stay& operator=(const Stay&) = delete;
    ~Stay();

   private:
    std::optional<at::Device> outer_;
    Gathering gathering_;
  };

  // The CPU.
  Device() = default;
  // The one that this process has started.
  static Device Gpu();
  static void SetGpu(int index);

  // That of the innermost Stay, as during a call, or else the CPU.
  static at::Device Current();

  // As Instance::Call, but on this device. It moves the instance's parameters there. What the call
  // returns, and what it writes to `arrays`, come back to the CPU.
  Returned Call(Instance& instance, const v1::Arguments& arguments,
                std::span<const at::Tensor> arrays) const;

  // As in Subject, for the device's own generator.
  void Seed(uint64_t seed) const;
  std::string RandomState() const;

  bool IsGpu() const { return !device_.is_cpu(); }
  // After an error in a kernel, CUDA fails every operation of this process.
  bool IsBroken() const;

 private:
  at::Device device_ = at::kCPU;
};

// Whether an error's text means that an allocation failed, on any device.
bool IsOutOfMemory(std::string_view error);

}  // namespace census
