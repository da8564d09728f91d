#include "server/worker/script_subject.h"

#include <map>
#include <regex>
#include <sstream>

#include <ATen/Context.h>
#include <ATen/ops/scalar_tensor.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include "server/worker/script_arguments.h"
#include "server/worker/tensors.h"

namespace census {
namespace {

bool IsLibraryFile(std::string_view path) {
  return path.starts_with("code/__torch__") || path.find("/torch/nn/") != std::string_view::npos;
}

// The interpreter's errors are a traceback, and then the error itself.
std::string LastLine(std::string_view text) {
  const std::vector<std::string> lines = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  return lines.empty() ? "" : lines.back();
}

std::string FirstLine(const std::string& text) { return text.substr(0, text.find('\n')); }

Refusal CallFailure(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  const std::string text =
      torch_error != nullptr ? torch_error->what_without_backtrace() : error.what();
  static const std::regex kRaised(R"((?:builtins\.)?(\w+(?:Error|Exception)): (.*))");
  static const std::regex kPlace(R"re(File "([^"]+)", line (\d+))re");

  const std::string line = torch_error != nullptr ? FirstLine(text) : LastLine(text);
  std::smatch raised;
  const bool named = std::regex_match(line, raised, kRaised);
  const bool memory = text.find("can't allocate memory") != std::string::npos;
  Refusal refusal(memory ? v1::OUTCOME_OUT_OF_MEMORY : v1::OUTCOME_RAISED, v1::STAGE_CALL,
                  named ? raised.str(2) : line);
  v1::Failure& failure = *refusal.answer.mutable_failure();
  failure.set_exception(named ? raised.str(1) : "RuntimeError");
  for (std::sregex_iterator place(text.begin(), text.end(), kPlace), end; place != end; ++place) {
    if (IsLibraryFile(place->str(1))) continue;
    failure.mutable_location()->set_path(place->str(1));
    failure.mutable_location()->set_line(std::stoi(place->str(2)));
  }
  return refusal;
}

Refusal LoadFailure(const std::string& text) {
  static const std::regex kUnknown(R"((?:Unknown builtin op: |Unknown type name ')([\w:.]*\w))");
  std::smatch unknown;
  return {
      v1::OUTCOME_INVALID_ARTIFACT, v1::STAGE_LOAD,
      std::regex_search(text, unknown, kUnknown)
          ? absl::StrCat("this TorchScript archive uses the unknown operator ", unknown.str(1),
                         ". Submit the Python source, or an archive with only torch's operators.")
          : absl::StrCat("LibTorch cannot load this TorchScript archive: ", FirstLine(text),
                         ". Save it again with torch.jit.save, or submit the Python source.")};
}

void Flatten(const c10::IValue& value, Returned& out) {
  const auto sequence = [&](c10::ArrayRef<c10::IValue> items) {
    out.structure += '(';
    for (const c10::IValue& item : items) {
      if (&item != items.begin()) out.structure += ',';
      Flatten(item, out);
    }
    out.structure += ')';
  };
  if (value.isTensor() || value.isScalar()) {
    out.structure += '*';
    out.arrays.push_back(value.isTensor()
                             ? value.toTensor()
                             : at::scalar_tensor(value.toScalar(), value.toScalar().type()));
  } else if (value.isTuple()) {
    sequence(value.toTupleRef().elements());
  } else if (value.isList()) {
    sequence(value.toListRef());
  } else if (value.isGenericDict()) {
    std::map<std::string, c10::IValue> sorted;
    for (const auto& entry : value.toGenericDict()) {
      std::string key = entry.key().isString() ? entry.key().toStringRef() : c10::str(entry.key());
      std::ranges::replace(key, '*', '_');
      sorted[key] = entry.value();
    }
    out.structure += '{';
    for (const auto& [key, item] : sorted) {
      absl::StrAppend(&out.structure, out.structure.back() == '{' ? "" : ",", key, ":");
      Flatten(item, out);
    }
    out.structure += '}';
  } else {
    out.structure += '_';
  }
}

std::string ContainerOf(const c10::IValue& value) {
  if (value.isTuple()) return "tuple";
  if (value.isList()) return "list";
  if (value.isGenericDict()) return "dict";
  return value.type()->str();
}

class ScriptInstance final : public Instance {
 public:
  ScriptInstance(const torch::jit::Module& module, v1::Arguments arguments)
      : module_(module), arguments_(std::move(arguments)) {}

  Returned Call(std::span<const at::Tensor> arrays) override {
    const at::NoGradGuard no_grad;
    const torch::jit::Method forward = module_.get_method("forward");
    std::vector<c10::IValue> inputs =
        BindScript(forward.function().getSchema(), arguments_, arrays);
    try {
      const c10::IValue value = forward(std::move(inputs));
      Returned returned{.container = ContainerOf(value)};
      Flatten(value, returned);
      return returned;
    } catch (const std::exception& error) {
      throw CallFailure(error);
    }
  }

 private:
  torch::jit::Module module_;
  v1::Arguments arguments_;
};

class ScriptSubject final : public Subject {
 public:
  ScriptSubject(const torch::jit::Module& module, v1::Arguments declared)
      : module_(module), declared_(std::move(declared)) {}

  v1::Arguments Fit() override {
    std::vector<at::Tensor> parameters;
    for (const at::Tensor& parameter : module_.parameters()) parameters.push_back(parameter);
    return FitScript(Schema(), parameters, declared_, [&](const v1::Arguments& arguments) {
      Construct(arguments)->Call(SharedInputs(arguments));
    });
  }

  v1::Arguments Complete(const v1::Arguments& arguments) override {
    return CompleteScript(Schema(), arguments);
  }

  void Seed(uint64_t seed) override { at::manual_seed(seed); }

  std::unique_ptr<Instance> Construct(const v1::Arguments& arguments) override {
    return std::make_unique<ScriptInstance>(module_.deepcopy(), arguments);
  }

  std::vector<std::string> Adaptations() override { return {}; }

 private:
  const c10::FunctionSchema& Schema() const {
    return module_.get_method("forward").function().getSchema();
  }

  torch::jit::Module module_;
  v1::Arguments declared_;
};

torch::jit::Module Load(std::string archive) {
  std::istringstream stream(std::move(archive));
  try {
    return torch::jit::load(stream, at::kCPU);
  } catch (const c10::Error& error) {
    throw LoadFailure(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw LoadFailure(error.what());
  }
}

}  // namespace

std::unique_ptr<Subject> LoadTorchScript(std::string archive, v1::Arguments declared) {
  // Fusing operators would give other roundings than the class that the archive was made from.
  torch::jit::setGraphExecutorOptimize(false);
  torch::jit::Module module = Load(std::move(archive));
  if (!module.find_method("forward")) {
    throw Refusal(v1::OUTCOME_INVALID_ARTIFACT, v1::STAGE_LOAD,
                  "this TorchScript archive has no forward method. Submit one that does.");
  }
  module.eval();
  return std::make_unique<ScriptSubject>(module, std::move(declared));
}

}  // namespace census
