#include "server/worker/formats/python_subject.h"

#include <ATen/SavedTensorHooks.h>
#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "server/core/arguments.h"
#include "server/worker/formats/python_bridge.h"
#include "server/worker/tensors/device.h"
#include "server/worker/tensors/tensors.h"

namespace census {
namespace {

namespace py = pybind11;

constexpr const char* kKernelLog = "census_worker.kernels.log";

// The loader's way back into C++. See host.py.
py::object MakeHost(ServerLink& server) {
  const py::cpp_function read_file(
      [&server](const std::string& sha256) { return py::bytes(server.ReadFile(sha256)); });
  const py::cpp_function send(
      [&server](const py::dict& message) { server.Send(FromPython<wire::ChildMessage>(message)); });
  const py::cpp_function shared_input([](const std::vector<int>& shape, const std::string& dtype) {
    v1::Array array;
    array.mutable_shape()->Add(shape.begin(), shape.end());
    array.set_dtype(dtype);
    return MakeInput(array);
  });
  const py::cpp_function device([] { return Device::Current().str(); });
  return py::module_::import("census_worker.host")
      .attr("Host")(read_file, send, shared_input, device);
}

// Calls a function of the loader, and turns its Refusal into ours.
template <typename... Arguments>
py::object Invoke(const py::object& function, Arguments&&... arguments) {
  try {
    return function(std::forward<Arguments>(arguments)...);
  } catch (const py::error_already_set& error) {
    if (!error.matches(py::module_::import("census_worker.failures").attr("Refusal"))) throw;
    throw Refusal(FromPython<wire::Answer>(error.value().attr("answer")));
  }
}

// The same, for Python code that doesn't catch its own errors.
py::object Refusing(v1::Stage stage, absl::FunctionRef<py::object()> body) {
  try {
    return body();
  } catch (const py::error_already_set& error) {
    const py::object answer_for = py::module_::import("census_worker.failures").attr("answer_for");
    throw Refusal(FromPython<wire::Answer>(answer_for(error.value(), v1::Stage_Name(stage))));
  }
}

// Converts each set of arguments once. The probes pass the same few dozens of times.
class ArgumentCache {
 public:
  const py::object& operator[](const v1::Arguments& arguments) {
    std::string key;
    for (const auto* list : {&arguments.init(), &arguments.call()}) {
      for (const v1::Argument& argument : *list)
        absl::StrAppend(&key, argument.ByteSizeLong(), ":", argument.SerializeAsString());
      key += ';';
    }
    py::object& converted = converted_[key];
    if (!converted)
      converted = py::module_::import("census_worker.arguments")
                      .attr("Arguments")
                      .attr("from_json")(ToPython(arguments));
    return converted;
  }

 private:
  std::map<std::string, py::object> converted_;
};

class PythonInstance final : public Instance {
 public:
  PythonInstance(py::object instance, ArgumentCache& cache)
      : instance_(std::move(instance)), cache_(cache) {}

  std::vector<NamedTensor> Saved() override {
    const std::vector<at::Tensor> parameters = Parameters();
    std::vector<NamedTensor> saved;
    for (const py::handle entry : Invoke(instance_.attr("saved"))) {
      NamedTensor& own = saved.emplace_back();
      std::tie(own.name, own.tensor) = entry.cast<std::tuple<std::string, at::Tensor>>();
      own.is_parameter = std::ranges::any_of(
          parameters, [&](const at::Tensor& other) { return other.is_same(own.tensor); });
    }
    return saved;
  }

  std::string Load(std::span<const NamedTensor> state) override {
    py::list entries;
    for (const NamedTensor& entry : state) entries.append(py::make_tuple(entry.name, entry.tensor));
    return Invoke(instance_.attr("load"), entries).cast<std::string>();
  }

  void LeaveTraining() override { Invoke(instance_.attr("leave_training")); }

  void Remember() override { Invoke(instance_.attr("remember")); }
  bool IsAsRemembered() override { return Invoke(instance_.attr("is_as_remembered")).cast<bool>(); }

  v1::Location Here() override {
    // Torch lets go of the GIL during an operation.
    const py::gil_scoped_acquire gil;
    return FromPython<v1::Location>(instance_.attr("here")());
  }

  Returned Call(const v1::Arguments& arguments, std::span<const at::Tensor> arrays,
                const std::string& method) override {
    return ReturnedFrom(Invoke(instance_.attr("call"), cache_[arguments],
                               std::vector(arrays.begin(), arrays.end()), method));
  }

 private:
  static Returned ReturnedFrom(const py::object& returned) {
    const py::object plain = returned.attr("without_objects");
    return {.structure = returned.attr("structure").cast<std::string>(),
            .container = returned.attr("container").cast<std::string>(),
            .others = returned.attr("others").cast<std::string>(),
            .arrays = returned.attr("arrays").cast<std::vector<at::Tensor>>(),
            .is_object = returned.attr("is_object").cast<bool>(),
            .without_objects =
                plain.is_none() ? nullptr : std::make_shared<Returned>(ReturnedFrom(plain))};
  }

  std::vector<NamedTensor> ListState() override {
    std::vector<NamedTensor> state;
    for (const py::handle entry : Invoke(instance_.attr("state"))) {
      auto [name, tensor, is_parameter] = entry.cast<std::tuple<std::string, at::Tensor, bool>>();
      state.push_back({.name = name, .tensor = tensor, .is_parameter = is_parameter});
    }
    return state;
  }

  py::object instance_;
  ArgumentCache& cache_;
};

class PythonSubject final : public Subject {
 public:
  PythonSubject(py::object subject, bool is_archive)
      : subject_(std::move(subject)), is_archive_(is_archive) {}

  v1::Arguments Fit() override { return FromPython<v1::Arguments>(Invoke(subject_.attr("fit"))); }

  v1::Arguments Complete(const v1::Arguments& arguments) override {
    return FromPython<v1::Arguments>(Invoke(subject_.attr("complete"), ToPython(arguments)));
  }

  wire::Plan Plan(const wire::PlanRequest& request, const v1::Arguments& arguments) override {
    if (is_archive_) return PlanArchive(request, Complete(arguments));
    return FromPython<wire::Plan>(
        Invoke(subject_.attr("plan"), ToPython(request), ToPython(arguments)));
  }

  wire::ProbedArguments ArgumentsToProbe(const v1::Arguments& arguments, bool as_given) override {
    if (is_archive_) return Subject::ArgumentsToProbe(arguments, as_given);
    return FromPython<wire::ProbedArguments>(
        Invoke(subject_.attr("arguments_to_probe"), ToPython(arguments), as_given,
               probes::kFarLength, probes::kOtherWidth, probes::kOtherHeads));
  }

  void Seed(uint64_t seed) override { Invoke(subject_.attr("seed"), seed); }

  std::string RandomState() override {
    return Invoke(subject_.attr("random_state")).cast<std::string>();
  }

  void Promote() override { Invoke(subject_.attr("promote")); }

  std::unique_ptr<Instance> Construct(const v1::Arguments& arguments, Mode mode) override {
    return std::make_unique<PythonInstance>(Invoke(subject_.attr("construct"), cache_[arguments],
                                                   mode.training, mode.gradients, mode.draws_few),
                                            cache_);
  }

  wire::Probing CheckItself(const v1::Arguments& arguments, const wire::Probing& so_far) override {
    if (is_archive_) return Subject::CheckItself(arguments, so_far);
    return FromPython<wire::Probing>(
        Invoke(subject_.attr("check_itself"), ToPython(arguments), ToPython(so_far)));
  }

  bool IsFixedInTraining() override {
    return is_archive_ && Invoke(subject_.attr("is_fixed_in_training")).cast<bool>();
  }

  std::vector<std::string> Adaptations() override {
    return Invoke(subject_.attr("adaptations")).cast<std::vector<std::string>>();
  }

  std::vector<std::string> Kernels() override {
    if (is_archive_) return {};
    return Invoke(subject_.attr("kernels")).cast<std::vector<std::string>>();
  }

 private:
  py::object subject_;
  bool is_archive_;
  ArgumentCache cache_;
};

}  // namespace

wire::ScanSummary Scan(const wire::ScanRequest& request, ServerLink& server) {
  return FromPython<wire::ScanSummary>(py::module_::import("census_worker.scan.scanner")
                                           .attr("scan")(ToPython(request), MakeHost(server)));
}

std::vector<v1::Arguments> Vary(std::string_view variation, const v1::Arguments& arguments,
                                const std::vector<int>& numbers) {
  const py::object vary = py::module_::import("census_worker.variations").attr("vary");
  std::vector<v1::Arguments> varied;
  for (const py::handle item : vary(variation, ToPython(arguments), numbers)) {
    varied.push_back(FromPython<v1::Arguments>(item));
  }
  return varied;
}

wire::Plan PlanArchive(const wire::PlanRequest& request, const v1::Arguments& arguments) {
  const py::object plan = py::module_::import("census_worker.comparison").attr("plan_archive");
  return FromPython<wire::Plan>(Invoke(plan, ToPython(request), ToPython(arguments)));
}

std::vector<v1::Invocation> Realise(const v1::PlannedProbe& probe, const v1::Arguments& base,
                                    const wire::ObserveRequest& request) {
  const py::object realise = py::module_::import("census_worker.comparison").attr("realise");
  const std::map<std::string, std::string> renamed(request.renamed().begin(),
                                                   request.renamed().end());
  std::vector<v1::Invocation> calls;
  for (const py::handle call : Refusing(
           v1::STAGE_CONSTRUCT, [&] { return realise(ToPython(probe), ToPython(base), renamed); }))
    calls.push_back(FromPython<v1::Invocation>(call));
  for (const v1::Invocation& call : calls) {
    if (const absl::Status status = ValidateArguments(call.arguments()); !status.ok())
      throw Refusal(v1::OUTCOME_RAISED, v1::STAGE_CALL, std::string(status.message()));
  }
  return calls;
}

void WatchLines() { py::module_::import("census_worker.comparison.lines").attr("start")(); }

std::vector<wire::Observed::Lines> TakeLines() {
  const py::object taken = py::module_::import("census_worker.comparison.lines").attr("take")();
  std::vector<wire::Observed::Lines> files;
  for (const auto& [path, lines] : taken.cast<std::map<std::string, std::vector<int>>>()) {
    files.emplace_back().set_path(path);
    files.back().mutable_lines()->Add(lines.begin(), lines.end());
  }
  return files;
}

void WatchKernels() { py::module_::import(kKernelLog).attr("watch")(); }

v1::Showing TakeKernelEvents() {
  return FromPython<v1::Showing>(py::module_::import(kKernelLog).attr("take_events")());
}

int KernelLaunchCount() {
  return py::module_::import(kKernelLog).attr("count_launches")().cast<int>();
}

void Backward(const at::Tensor& loss) {
  Refusing(v1::STAGE_CALL, [&] { return py::cast(loss).attr("backward")(); });
}

KeepingSavedTensors::KeepingSavedTensors() {
  const py::object copy = py::module_::import("torch").attr("clone");
  py::module_::import("torch.autograd.graph")
      .attr("saved_tensors_hooks")(copy, copy)
      .attr("__enter__")();
}

KeepingSavedTensors::~KeepingSavedTensors() { at::SavedTensorDefaultHooks::pop_hooks(); }

std::unique_ptr<Subject> LoadWithPython(const wire::Implementation& implementation,
                                        ServerLink& server) {
  const py::object type =
      implementation.form() == v1::FORM_EXPORTED_PROGRAM
          ? py::module_::import("census_worker.exported").attr("ExportedSubject")
          : py::module_::import("census_worker.source").attr("SourceSubject");
  return std::make_unique<PythonSubject>(Invoke(type, ToPython(implementation), MakeHost(server)),
                                         implementation.form() == v1::FORM_EXPORTED_PROGRAM);
}

}  // namespace census
