#include "server/worker/formats/script_subject.h"

#include <map>
#include <regex>
#include <sstream>

#include <ATen/Context.h>
#include <ATen/ops/scalar_tensor.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/csrc/jit/serialization/import.h>

#include "server/worker/formats/python_subject.h"
#include "server/worker/formats/script_arguments.h"
#include "server/worker/tensors/device.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

// Scripted code is cited as `File "PATH", line N`, and traced code as `PATH(N): function`.
const std::regex& PlacePattern() {
  static const std::regex kPlace(
      R"re(File "([^"]+)", line (\d{1,9})|(?:^|\n)([^\n]+?)\((\d{1,9})\): )re");
  return kPlace;
}

// Keeps the innermost place outside torch. A script lists it last, and a trace first.
void TakePlace(const std::smatch& place, v1::Location& location) {
  const bool traced = place[3].matched;
  const std::string path = place.str(traced ? 3 : 1);
  if (path.starts_with("code/__torch__") || absl::StrContains(path, "/torch/")) return;
  if (traced && location.line() != 0) return;
  location.set_path(path);
  location.set_line(std::stoi(place.str(traced ? 4 : 2)));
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

  const std::string line = torch_error != nullptr ? FirstLine(text) : LastLine(text);
  std::smatch raised;
  const bool named = std::regex_match(line, raised, kRaised);
  const bool memory = IsOutOfMemory(text);
  Refusal refusal(memory ? v1::OUTCOME_OUT_OF_MEMORY : v1::OUTCOME_RAISED, v1::STAGE_CALL,
                  named ? raised.str(2) : line);
  v1::Failure& failure = *refusal.answer.mutable_failure();
  failure.set_exception(named ? raised.str(1) : "RuntimeError");
  for (std::sregex_iterator place(text.begin(), text.end(), PlacePattern()), end; place != end;
       ++place) {
    TakePlace(*place, *failure.mutable_location());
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
  ScriptInstance(torch::jit::Module module, Mode mode) : module_(std::move(module)), mode_(mode) {
    module_.train(mode.training);
  }

  std::vector<NamedTensor> Saved() override { return State(); }

  std::string Load(std::span<const NamedTensor> state) override {
    const std::string name = CopyByName(state, State());
    return name.empty() ? "" : name + " is missing on one side, or has another shape";
  }

  void LeaveTraining() override { module_.eval(); }

  v1::Location Here() override {
    v1::Location location;
    for (const torch::jit::StackEntry& entry : torch::jit::currentCallstack()) {
      // The archive's own code is generated. Its debug records lead back to the author's.
      const auto original = entry.range.findSourceRangeThatGenerated().value_or(entry.range);
      const std::string text = original.str();
      for (std::sregex_iterator place(text.begin(), text.end(), PlacePattern()), end; place != end;
           ++place) {
        TakePlace(*place, location);
      }
    }
    return location;
  }

  Returned Call(const v1::Arguments& arguments, std::span<const at::Tensor> arrays,
                const std::string& method) override {
    if (!method.empty())
      throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CALL, "only an archive's forward can be called");
    const at::AutoGradMode gradients(mode_.gradients);
    const torch::jit::Method forward = module_.get_method("forward");
    std::vector<c10::IValue> inputs = BindScript(forward.function().getSchema(), arguments, arrays);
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
  std::vector<NamedTensor> ListState() override {
    std::vector<NamedTensor> state;
    for (const auto& [name, tensor] : module_.named_parameters())
      state.push_back({.name = name, .tensor = tensor, .is_parameter = true});
    for (const auto& [name, tensor] : module_.named_buffers())
      state.push_back({.name = name, .tensor = tensor});
    return state;
  }

  torch::jit::Module module_;
  Mode mode_;
};

class ScriptSubject final : public Subject {
 public:
  ScriptSubject(torch::jit::Module module, v1::Arguments declared)
      : module_(std::move(module)), declared_(std::move(declared)) {}

  v1::Arguments Fit() override {
    return FitScript(Schema(), ScriptInstance(module_, {}).Parameters(), declared_,
                     [&](const v1::Arguments& arguments) {
                       Construct(arguments, {})->Call(arguments, SharedInputs(arguments), "");
                     });
  }

  v1::Arguments Complete(const v1::Arguments& arguments) override {
    return CompleteScript(Schema(), arguments);
  }

  wire::Plan Plan(const wire::PlanRequest& request, const v1::Arguments& arguments) override {
    return PlanArchive(request, Complete(arguments));
  }

  void Seed(uint64_t seed) override { at::manual_seed(seed); }

  std::string RandomState() override {
    const at::Tensor state = at::globalContext().defaultGenerator(at::kCPU).get_state();
    return {static_cast<const char*>(state.const_data_ptr()), state.nbytes()};
  }

  void Promote() override {}

  std::unique_ptr<Instance> Construct(const v1::Arguments& /*arguments*/, Mode mode) override {
    // So that the copy's weights are leaves, which get gradients of their own.
    const at::NoGradGuard no_grad;
    const torch::jit::Module copy = module_.deepcopy();
    const torch::jit::parameter_list originals = module_.parameters();
    for (auto original = originals.begin(); const at::Tensor& weight : copy.parameters())
      weight.set_requires_grad((*original++).requires_grad());
    return std::make_unique<ScriptInstance>(copy, mode);
  }

  // A scripted layer of torch's reads its mode. A traced one has the answer baked in.
  bool IsFixedInTraining() override {
    std::vector<torch::jit::Module> layers;
    for (const torch::jit::Module& layer : module_.modules()) layers.push_back(layer);
    return std::ranges::any_of(layers, [](const torch::jit::Module& layer) {
      const std::string type = layer.type()->repr_str();
      const auto forward = layer.find_method("forward");
      const bool has_modes = absl::StrContains(type, "torch.nn.modules.dropout") ||
                             absl::StrContains(type, "torch.nn.modules.batchnorm");
      return has_modes && forward && layer.is_training() &&
             !absl::StrContains(forward->graph()->toString(/*print_source_locations=*/false),
                                R"(GetAttr[name="training"])");
    });
  }

  std::vector<std::string> Adaptations() override { return {}; }

 private:
  const c10::FunctionSchema& Schema() const {
    return module_.get_method("forward").function().getSchema();
  }

  torch::jit::Module module_;
  v1::Arguments declared_;
};

torch::jit::Module ModuleIn(std::string archive) {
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
  torch::jit::Module module = ModuleIn(std::move(archive));
  if (!module.find_method("forward")) {
    throw Refusal(v1::OUTCOME_INVALID_ARTIFACT, v1::STAGE_LOAD,
                  "this TorchScript archive has no forward method. Submit one that does.");
  }
  return std::make_unique<ScriptSubject>(std::move(module), std::move(declared));
}

}  // namespace census
