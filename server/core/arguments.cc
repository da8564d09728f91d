#include "server/core/arguments.h"

#include <algorithm>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "server/core/battery.h"
#include "server/core/limits.h"
#include "server/core/shared_input.h"
#include "server/core/status_macros.h"

namespace census {
namespace {

absl::Status ValidateArray(const v1::Array& array, bool is_shrunk_first) {
  if (!KindOf(array.dtype())) {
    return absl::InvalidArgumentError(absl::StrCat("has the unknown dtype '", array.dtype(),
                                                   "' (try float32, float64, int64 or bool)"));
  }
  if (array.shape_size() > limits::kArrayRank) {
    return absl::InvalidArgumentError(absl::StrCat("has more than ", limits::kArrayRank, " axes"));
  }
  int64_t elements = 1;
  for (const int size : array.shape()) {
    if (size < 1) return absl::InvalidArgumentError("has an axis shorter than 1");
    if (!is_shrunk_first) elements *= size;
    if (elements > limits::kElements) {
      return absl::InvalidArgumentError(
          absl::StrCat("has more than ", limits::kElements, " elements"));
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateValue(const v1::Value& value, int depth, bool is_shrunk_first) {
  if (value.has_array()) return ValidateArray(value.array(), is_shrunk_first);
  if (value.has_tuple()) {
    if (depth == limits::kTupleDepth)
      return absl::InvalidArgumentError(
          absl::StrCat("is nested too deeply: the limit is ", limits::kTupleDepth));
    for (const v1::Value& item : value.tuple().items()) {
      RETURN_IF_ERROR(ValidateValue(item, depth + 1, is_shrunk_first));
    }
    return absl::OkStatus();
  }
  if (value.python().empty()) return absl::InvalidArgumentError("has no value");
  if (value.python().size() > limits::kExpressionBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("is longer than ", limits::kExpressionBytes, " bytes"));
  }
  return absl::OkStatus();
}

void CollectArrays(const v1::Value& value, std::vector<v1::Array>& arrays) {
  if (value.has_array()) arrays.push_back(value.array());
  for (const v1::Value& item : value.tuple().items()) CollectArrays(item, arrays);
}

std::string KeyOf(const v1::Array& array) {
  const int rank = array.shape_size();
  std::string key = absl::StrCat(rank, "/", NameOf(KindOf(array.dtype()).value_or(Kind::kFloat)),
                                 "/", array.dtype());
  if (rank > battery::kMaxStandardRank ||
      !std::ranges::equal(array.shape(), battery::StandardShape(rank))) {
    absl::StrAppend(&key, "[", absl::StrJoin(array.shape(), ","), "]");
  }
  return key;
}

// A tuple may start with a function that packs its arrays. Where that moves one into a range, the
// code gets other values than the shared input, and so is compared only with code that does too.
void CollectKeys(const v1::Value& value, std::vector<std::string>& keys) {
  if (value.has_array()) keys.push_back(KeyOf(value.array()));
  const auto& items = value.tuple().items();
  for (int i = 0; i < items.size(); ++i) {
    CollectKeys(items[i], keys);
    // Probabilities, targets and boxes as in the worker's fit/ranges.py, and a small table's
    // indices.
    for (const std::string_view method : {".sigmoid", ".clamp", ".abs", ".remainder"}) {
      const std::string use = absl::StrCat("arrays[", i - 1, "]", method, "(");
      if (items[i].has_array() && absl::StrContains(items[0].python(), use)) keys.back() += method;
    }
  }
}

std::string IdentityOf(const v1::Value& value) {
  if (value.has_array()) return KeyOf(value.array());
  if (!value.has_tuple()) return value.python();
  std::string text = "(";
  for (const v1::Value& item : value.tuple().items()) absl::StrAppend(&text, IdentityOf(item), ",");
  return text + ")";
}

}  // namespace

absl::Status ValidateArguments(const v1::Arguments& arguments, bool awaits_fit) {
  for (const auto* list : {&arguments.init(), &arguments.call()}) {
    std::set<std::string_view> names;
    for (const v1::Argument& argument : *list) {
      const bool is_shrunk_first = awaits_fit && argument.origin() == v1::ORIGIN_FITTED;
      absl::Status status = ValidateValue(argument.value(), 0, is_shrunk_first);
      if (argument.name().empty()) status = absl::InvalidArgumentError("has no name");
      if (!names.insert(argument.name()).second) {
        status = absl::InvalidArgumentError("is given twice");
      }
      if (!status.ok()) {
        return absl::InvalidArgumentError(
            absl::StrCat("the argument '", argument.name(), "' ", status.message()));
      }
    }
  }
  return absl::OkStatus();
}

v1::Arguments Passed(v1::Arguments arguments) {
  for (auto* list : {arguments.mutable_init(), arguments.mutable_call()}) {
    const auto defaults = std::ranges::remove(*list, v1::ORIGIN_DEFAULT, &v1::Argument::origin);
    list->erase(defaults.begin(), defaults.end());
  }
  return arguments;
}

std::vector<v1::Array> CallArrays(const v1::Arguments& arguments) {
  std::vector<v1::Array> arrays;
  for (const v1::Argument& argument : arguments.call()) CollectArrays(argument.value(), arrays);
  return arrays;
}

std::vector<std::string> ArrayNames(const v1::Arguments& arguments) {
  std::vector<v1::Array> arrays;
  std::vector<std::string> names;
  for (const v1::Argument& argument : arguments.call()) {
    CollectArrays(argument.value(), arrays);
    names.resize(arrays.size(), argument.name());
  }
  return names;
}

std::string BucketKey(const v1::Arguments& arguments) {
  std::vector<std::string> keys;
  for (const v1::Argument& argument : arguments.call()) CollectKeys(argument.value(), keys);
  return absl::StrJoin(keys, ",");
}

std::string Canonical(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.SetSerializationDeterministic(true);
    std::ignore = message.SerializeToCodedStream(&output);
  }
  return bytes;
}

std::string ArgumentsIdentity(const v1::Arguments& arguments) {
  std::string text;
  for (const auto* list : {&arguments.init(), &arguments.call()}) {
    for (const v1::Argument& argument : *list) {
      absl::StrAppend(&text, argument.name(), "=", IdentityOf(argument.value()), "\n");
    }
    text += "\n";
  }
  return text;
}

std::string ConstructorIdentity(const v1::Arguments& arguments) {
  v1::Arguments init;
  *init.mutable_init() = arguments.init();
  return ArgumentsIdentity(init);
}

}  // namespace census
