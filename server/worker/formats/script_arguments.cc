#include "server/worker/formats/script_arguments.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <regex>
#include <set>

#include <ATen/core/jit_type.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/core/arguments.h"
#include "server/core/battery.h"

namespace census {
namespace {

constexpr int kMaxAttempts = 150;
constexpr int kMaxOwnSize = 16384;

using Shape = std::vector<int>;

// The first is `self`.
std::span<const c10::Argument> Inputs(const c10::FunctionSchema& schema) {
  return std::span(schema.arguments()).subspan(1);
}

const v1::Argument* Find(const v1::Arguments& arguments, const std::string& name) {
  const auto found = std::ranges::find(arguments.call(), name, &v1::Argument::name);
  return found == arguments.call().end() ? nullptr : &*found;
}

Refusal Mismatch(const std::string& message) {
  Refusal refusal(v1::OUTCOME_RAISED, v1::STAGE_CALL, message);
  refusal.answer.mutable_failure()->set_exception("TypeError");
  return refusal;
}

c10::IValue ParseLiteral(const std::string& text) {
  if (text == "None") return {};
  if (text == "True" || text == "False") return text == "True";
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return integer;
  if (double number = 0; absl::SimpleAtod(text, &number)) return number;
  if (text.size() >= 2 && (text.front() == '\'' || text.front() == '"')) {
    return text.substr(1, text.size() - 2);
  }
  throw Mismatch("a TorchScript archive takes arrays, numbers, strings and None, not " + text);
}

c10::IValue Bind(const v1::Value& value, const c10::TypePtr& type,
                 std::span<const at::Tensor>& arrays) {
  if (value.has_array()) return std::exchange(arrays, arrays.subspan(1)).front();
  if (!value.has_tuple()) {
    const c10::IValue literal = ParseLiteral(value.python());
    const bool widen = literal.isInt() && type->kind() == c10::TypeKind::FloatType;
    return widen ? static_cast<double>(literal.toInt()) : literal;
  }
  const auto list_type = type->cast<c10::ListType>();
  c10::impl::GenericList items(list_type ? list_type->getElementType() : c10::AnyType::get());
  for (const v1::Value& item : value.tuple().items()) {
    items.push_back(Bind(item, items.elementType(), arrays));
  }
  if (list_type) return items;
  return c10::ivalue::Tuple::create(items.vec());
}

v1::Value Guess(const std::string& name, const c10::TypePtr& type, const v1::Array& array,
                bool bool_masks) {
  v1::Value value;
  switch (type->kind()) {
    case c10::TypeKind::TensorType:
      *value.mutable_array() = array;
      if (bool_masks && name.find("mask") != std::string::npos && array.shape_size() > 1) {
        const int length = array.shape(array.shape_size() - 2);
        value.mutable_array()->set_dtype("bool");
        value.mutable_array()->clear_shape();
        for (int axis = 0; axis < 2; ++axis) value.mutable_array()->add_shape(length);
      }
      break;
    case c10::TypeKind::ListType:
    case c10::TypeKind::TupleType:
      for (const c10::TypePtr& item : type->containedTypes()) {
        *value.mutable_tuple()->add_items() = Guess(name, item, array, bool_masks);
      }
      break;
    case c10::TypeKind::IntType:
      value.set_python("2");
      break;
    case c10::TypeKind::FloatType:
      value.set_python("1.0");
      break;
    case c10::TypeKind::BoolType:
      value.set_python("False");
      break;
    default:
      value.set_python("None");
  }
  return value;
}

// Shapes to try, in order, each once.
class Shapes {
 public:
  void Add(const Shape& shape) {
    if (seen_.insert(shape).second) waiting_.push_back(shape);
  }

  void AddWidth(int64_t size) {
    if (size < 1 || size > kMaxOwnSize) return;
    const int width = static_cast<int>(size);
    for (const Shape& shape : {Shape{2, 4, width}, Shape{2, width, 8}, Shape{2, width, 8, 8},
                               Shape{4, width}, Shape{2, width, 32, 32}}) {
      Add(shape);
    }
  }

  // A traced view spells out the shape that it was traced with.
  void AddFromError(const std::string& message) {
    static const std::regex kShape(R"(shape '\[(\d{1,4}), (\d{1,4}))");
    if (std::smatch sizes; std::regex_search(message, sizes, kShape)) {
      for (const int width : widths_)
        Add({std::stoi(sizes.str(1)), std::stoi(sizes.str(2)), width});
    }
  }

  void AddFromParameter(const at::Tensor& parameter) {
    if (parameter.dim() == 0) return;
    const int64_t fan_in = parameter.size(std::min<int64_t>(1, parameter.dim() - 1));
    for (const int64_t size : {fan_in, parameter.size(0), parameter.size(-1)}) {
      if (widths_.size() < 4 && size > 1 && size <= kMaxOwnSize) {
        widths_.insert(static_cast<int>(size));
      }
      AddWidth(size);
    }
  }

  std::optional<Shape> Next() {
    if (waiting_.empty()) return std::nullopt;
    Shape shape = std::move(waiting_.front());
    waiting_.pop_front();
    return shape;
  }

 private:
  std::deque<Shape> waiting_;
  std::set<Shape> seen_;
  std::set<int> widths_;
};

Shapes LikelyShapes(std::span<const at::Tensor> parameters) {
  Shapes shapes;
  // A convolution would take an input that lacks the batch axis, so its own rank goes first.
  const bool convolves = !parameters.empty() && parameters.front().dim() > 3;
  if (convolves) {
    const std::span standard = battery::StandardShape(parameters.front().dim() == 4 ? 4 : 5);
    Shape shape(standard.begin(), standard.end());
    shapes.Add(shape);
    shape[1] = static_cast<int>(parameters.front().size(1));
    shapes.Add(shape);
  }
  for (const int rank : {3, 4, 2, 5, 1}) {
    shapes.Add({battery::StandardShape(rank).begin(), battery::StandardShape(rank).end()});
  }
  for (const at::Tensor& parameter : parameters.first(std::min<size_t>(parameters.size(), 3))) {
    shapes.AddFromParameter(parameter);
  }
  return shapes;
}

// The ways to pass one shape: as floats, with boolean masks, as token ids.
std::vector<v1::Arguments> Candidates(const c10::FunctionSchema& schema,
                                      const v1::Arguments& declared, const Shape& shape) {
  std::vector<v1::Arguments> candidates;
  for (const auto& [dtype, bool_masks] :
       {std::pair("float32", true), std::pair("float32", false), std::pair("int64", true)}) {
    v1::Array array;
    array.mutable_shape()->Add(shape.begin(), shape.end());
    array.set_dtype(dtype);
    if (array.dtype() == "int64" && shape.size() != 2) continue;
    v1::Arguments& arguments = candidates.emplace_back(declared);
    for (const c10::Argument& input : Inputs(schema)) {
      if (input.default_value() || Find(declared, input.name()) != nullptr) continue;
      v1::Argument& argument = *arguments.add_call();
      argument.set_name(input.name());
      argument.set_origin(v1::ORIGIN_FITTED);
      *argument.mutable_value() = Guess(input.name(), input.type(), array, bool_masks);
    }
    arguments = CompleteScript(schema, arguments);
  }
  return candidates;
}

}  // namespace

v1::Arguments FitScript(const c10::FunctionSchema& schema, std::span<const at::Tensor> parameters,
                        const v1::Arguments& declared,
                        absl::FunctionRef<void(const v1::Arguments&)> attempt) {
  Shapes shapes = LikelyShapes(parameters);
  wire::Answer first;
  std::set<std::string> tried;
  for (std::optional<Shape> shape; std::ssize(tried) < kMaxAttempts && (shape = shapes.Next());) {
    for (const v1::Arguments& arguments : Candidates(schema, declared, *shape)) {
      if (!ValidateArguments(arguments).ok() || !tried.insert(ArgumentsIdentity(arguments)).second)
        continue;
      try {
        attempt(arguments);
        return arguments;
      } catch (Refusal& refusal) {
        *refusal.answer.mutable_arguments() = arguments;
        if (refusal.answer.outcome() != v1::OUTCOME_RAISED) throw;
        if (tried.size() == 1) first = refusal.answer;
        if (first.failure().tried_size() < 8) {
          first.mutable_failure()->add_tried(
              absl::StrCat("[", absl::StrJoin(*shape, ", "), "]: ", refusal.what()));
        }
        shapes.AddFromError(refusal.what());
      }
    }
  }
  first.mutable_failure()->set_attempts(static_cast<int>(tried.size()));
  throw Refusal(first);
}

v1::Arguments CompleteScript(const c10::FunctionSchema& schema, const v1::Arguments& arguments) {
  if (!arguments.init().empty()) throw Mismatch("an archive has no constructor to take `init`");
  for (const v1::Argument& given : arguments.call()) {
    if (!schema.argumentIndexWithName(given.name())) {
      throw Mismatch(absl::StrCat("forward() has no argument '", given.name(), "'"));
    }
  }
  v1::Arguments complete;
  for (const c10::Argument& input : Inputs(schema)) {
    v1::Argument& argument = *complete.add_call();
    if (const v1::Argument* given = Find(arguments, input.name())) {
      argument = *given;
      if (given->origin() == v1::ORIGIN_UNSPECIFIED) argument.set_origin(v1::ORIGIN_DECLARED);
    } else if (const std::optional<c10::IValue>& fallback = input.default_value()) {
      argument.set_name(input.name());
      argument.set_origin(v1::ORIGIN_DEFAULT);
      argument.mutable_value()->set_python(c10::str(*fallback));
    } else {
      throw Mismatch(absl::StrCat("forward() needs the argument '", input.name(), "'"));
    }
    const std::optional<c10::IValue>& own = input.default_value();
    argument.set_default_value(own ? c10::str(*own) : "");
  }
  return complete;
}

std::vector<c10::IValue> BindScript(const c10::FunctionSchema& schema,
                                    const v1::Arguments& arguments,
                                    std::span<const at::Tensor> arrays) {
  std::vector<c10::IValue> values;
  for (const c10::Argument& input : Inputs(schema)) {
    const v1::Argument& argument = arguments.call(static_cast<int>(values.size()));
    values.push_back(argument.origin() == v1::ORIGIN_DEFAULT
                         ? input.default_value().value_or(c10::IValue())
                         : Bind(argument.value(), input.type(), arrays));
  }
  return values;
}

}  // namespace census
