#include "server/worker/tensors/tensors.h"

#include <map>

#include <ATen/ops/tensor.h>
#include <ATen/ops/view_as_real.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "server/core/arguments.h"
#include "server/core/limits.h"
#include "server/core/shared_input.h"

namespace census {
namespace {

const std::map<std::string, at::ScalarType>& Dtypes() {
  static const std::map<std::string, at::ScalarType> kDtypes = {{"float16", at::kHalf},
                                                                {"bfloat16", at::kBFloat16},
                                                                {"float32", at::kFloat},
                                                                {"float64", at::kDouble},
                                                                {"complex64", at::kComplexFloat},
                                                                {"complex128", at::kComplexDouble},
                                                                {"uint8", at::kByte},
                                                                {"int8", at::kChar},
                                                                {"int16", at::kShort},
                                                                {"int32", at::kInt},
                                                                {"int64", at::kLong},
                                                                {"bool", at::kBool}};
  return kDtypes;
}

}  // namespace

std::string DtypeName(const at::Tensor& tensor) {
  const at::ScalarType type = tensor.scalar_type();
  for (const auto& [name, known] : Dtypes()) {
    if (known == type) return name;
  }
  return absl::AsciiStrToLower(c10::toString(type));
}

at::Tensor MakeInput(const v1::Array& array, int variant) {
  const std::vector<int> shape(array.shape().begin(), array.shape().end());
  const std::vector<double> values =
      SharedInput(shape, KindOf(array.dtype()).value_or(Kind::kFloat), variant);
  return at::tensor(values, at::kDouble)
      .reshape(std::vector<int64_t>(shape.begin(), shape.end()))
      .to(Dtypes().at(array.dtype()), /*non_blocking=*/false, /*copy=*/true);
}

std::vector<at::Tensor> SharedInputs(const v1::Arguments& arguments) {
  std::vector<at::Tensor> inputs;
  for (const v1::Array& array : CallArrays(arguments)) inputs.push_back(MakeInput(array));
  return inputs;
}

std::vector<at::Tensor> ProbeInputs(const v1::Arguments& arguments, double scale, bool swaps_axes) {
  std::vector<at::Tensor> inputs;
  for (int variant = 0; v1::Array& array : CallArrays(arguments)) {
    const bool is_float = array.dtype().find("float") != std::string::npos;
    const bool is_complex = array.dtype().starts_with("complex");
    if (is_float || is_complex) array.set_dtype(is_float ? "float64" : "complex128");
    const at::Tensor input = MakeInput(array, ++variant);
    inputs.push_back(is_float ? input.mul(scale) : input);
    if (swaps_axes) inputs.back() = WithAxesSwapped(inputs.back());
  }
  return inputs;
}

at::Tensor WithAxesSwapped(const at::Tensor& array) {
  return array.dim() == 3 ? array.transpose(0, 1).contiguous() : array;
}

at::Tensor Widen(const at::Tensor& tensor) {
  // Most are, and each of the operations below costs more than looking at all their values.
  if (tensor.scalar_type() == at::kDouble && tensor.is_cpu() && tensor.layout() == at::kStrided &&
      !tensor.is_neg() && !tensor.requires_grad() &&
      !tensor.unsafeGetTensorImpl()->is_python_dispatch() && tensor.is_contiguous()) {
    return tensor;
  }
  at::Tensor dense = tensor.detach();
  if (dense.is_quantized()) dense = dense.dequantize();
  if (dense.layout() != at::kStrided) dense = dense.to_dense();
  if (dense.is_complex()) dense = at::view_as_real(dense.resolve_conj());
  return dense.to(at::kCPU, at::kDouble).resolve_neg().contiguous();
}

std::span<const double> ValuesOf(const at::Tensor& wide) {
  return {wide.const_data_ptr<double>(), static_cast<size_t>(wide.numel())};
}

wire::RawOutput ToRaw(const Returned& returned) {
  wire::RawOutput output;
  output.set_structure(returned.structure);
  output.set_container(returned.container);
  int64_t elements = 0;
  for (const at::Tensor& tensor : returned.arrays) {
    elements += tensor.numel() * (tensor.is_complex() ? 2 : 1);
    if (elements > limits::kElements) {
      throw Refusal(v1::OUTCOME_UNDIGESTED, v1::STAGE_CALL,
                    absl::StrCat("it returned more than ", limits::kElements, " values"));
    }
    if (tensor.is_meta() || tensor.is_nested()) {
      throw Refusal(v1::OUTCOME_UNDIGESTED, v1::STAGE_CALL, "it returned a meta or nested tensor");
    }
    const at::Tensor wide = Widen(tensor);
    wire::RawArray& array = *output.add_arrays();
    array.set_dtype(DtypeName(tensor));
    for (const int64_t size : wide.sizes()) array.add_shape(static_cast<int>(size));
    const std::span values = ValuesOf(wide);
    array.mutable_values()->Add(values.begin(), values.end());
  }
  return output;
}

Returned AsDigested(const Returned& returned) {
  const Returned* plain = returned.without_objects.get();
  return plain != nullptr && !plain->arrays.empty() ? *plain : returned;
}

}  // namespace census
