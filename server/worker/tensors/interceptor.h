// Sits in LibTorch's dispatcher, and so sees every operation, whatever format it comes from.

#pragma once

#include <optional>
#include <span>

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

namespace census {

// An operation after composite ones have been taken apart: `linear` appears as `t` and `addmm`.
struct DispatchedOp {
  const c10::FunctionSchema& schema;
  bool is_pointwise;
  std::span<const c10::IValue> arguments;
  std::span<const c10::IValue> results;
};

class Observer {
 public:
  virtual ~Observer() = default;
  // Operations within this are neither promoted nor observed.
  virtual void Saw(const DispatchedOp& op) = 0;
};

// While one lives, this thread computes in float64: every narrower float dtype that an operation
// is asked for or given is widened.
class Promotion {
 public:
  explicit Promotion(Observer* observer = nullptr) : Promotion(observer, false) {}
  // Autograd then records every operation, also where the code detaches, turns gradients off or
  // has a backward pass of its own.
  static Promotion WithGradients() { return {nullptr, true}; }
  Promotion(const Promotion&) = delete;
  Promotion& operator=(const Promotion&) = delete;
  ~Promotion();

  // Whether it had to widen values that float32 had rounded already.
  bool met_rounded_values() const { return met_rounded_values_; }

 private:
  friend class Interceptor;

  Promotion(Observer* observer, bool with_gradients);

  Observer* observer_;
  bool with_gradients_;
  bool met_rounded_values_ = false;
};

// While it lives, an operation on this thread whose operands are on several devices gets them all
// on the GPU. So code runs there that makes a tensor without naming a device, or keeps one outside
// its parameters.
class Gathering {
 public:
  explicit Gathering(at::Device gpu);
  Gathering(const Gathering&) = delete;
  Gathering& operator=(const Gathering&) = delete;
  ~Gathering();

 private:
  std::optional<at::Device> outer_;
};

}  // namespace census
