#include "server/worker/process/interpreter.h"

#include <unistd.h>

#include <absl/strings/str_cat.h>
#include <pybind11/embed.h>
#include <pybind11/stl.h>

#include "server/worker/formats/python_bridge.h"
#include "server/worker/process/patch_watch.h"

namespace census {
namespace {

namespace fs = std::filesystem;
namespace py = pybind11;

void SetEnvironment(const fs::path& scratch) {
  for (const char* name : {"HOME", "TMPDIR"}) setenv(name, scratch.c_str(), 1);
  // Submitted source runs eagerly, whatever it asks to have compiled.
  setenv("PYTORCH_JIT", "0", 1);
  setenv("TORCHDYNAMO_DISABLE", "1", 1);
  // Otherwise asking whether there is a GPU would spoil every later fork.
  setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1", 1);
  // cuBLAS is deterministic only with a fixed workspace.
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", 1);
  // Compiled kernels would be cached in the scratch folder, which is emptied.
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  setenv("USE_PYTORCH_KERNEL_CACHE", "0", 1);
  setenv("HF_HUB_OFFLINE", "1", 1);
  setenv("OPENBLAS_NUM_THREADS", "1", 1);
  // Libraries ask for the user's name, and jobs can't read /etc/passwd.
  setenv("USER", "census", 1);
  setenv("PYTHONUTF8", "1", 1);
}

fs::path Prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

// Installed in a conda environment, the worker uses that one's Python, as it does its libraries
// (cmake/install.cmake). Anywhere else it uses those that it was built with.
fs::path PythonProgram() {
  return fs::exists(Prefix() / "conda-meta") ? Prefix() / "bin/python3" : fs::path(CENSUS_PYTHON);
}

void Initialize() {
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.parse_argv = 0;
  config.install_signal_handlers = 0;
  config.user_site_directory = 0;
  config.buffered_stdio = 0;
  // The order of a set of strings must not change results.
  config.use_hash_seed = 1;
  config.hash_seed = 0;
  PyConfig_SetBytesString(&config, &config.executable, PythonProgram().c_str());
  py::initialize_interpreter(&config, 0, nullptr, /*add_program_dir_to_path=*/false);
}

// OpenMP registers each process there, forked ones too, and cleans up only on a normal exit.
void RemoveOpenMpRegistration() {
  unlink(absl::StrCat("/dev/shm/__KMP_REGISTERED_LIB_", getpid(), "_", getuid()).c_str());
}

}  // namespace

absl::StatusOr<Runtime> StartInterpreter(const Packages& packages, const fs::path& scratch) {
  try {
    SetEnvironment(scratch);
    Initialize();
    const py::object path = py::module_::import("sys").attr("path");
    path.attr("append")((Prefix() / "lib/census").string());

    // Importing makes a million objects and no garbage.
    PyGC_Disable();
    const py::module_ module = py::module_::import("census_worker.runtime");
    module.attr("warm_up")();
    module.attr("add_packages")(packages.python_path, packages.environment, packages.project);
    Runtime runtime{.hello = FromPython<wire::Hello>(module.attr("hello")())};
    for (const auto& folder : module.attr("readable")().cast<std::vector<std::string>>()) {
      runtime.readable.emplace_back(folder);
    }
    RemoveOpenMpRegistration();
    return runtime;
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

bool Preload(const std::vector<std::string>& modules) {
  return !modules.empty() &&
         py::module_::import("census_worker.runtime").attr("preload")(modules).cast<bool>();
}

std::vector<std::string> TakeImported() {
  try {
    return py::module_::import("census_worker.runtime")
        .attr("take_imported")()
        .cast<std::vector<std::string>>();
  } catch (const std::exception&) {
    return {};
  }
}

void KeepingState(const std::function<void()>& work) {
  py::module_::import("census_worker.runtime").attr("keeping_state")(py::cpp_function(work));
  RemoveOpenMpRegistration();
}

absl::StatusOr<std::string> StartGpu(const wire::Gpu& gpu) {
  try {
    return py::module_::import("census_worker.gpu")
        .attr("start")(gpu.index(), gpu.memory_share())
        .cast<std::string>();
  } catch (const std::exception& error) {
    const std::string_view text = error.what();
    return absl::FailedPreconditionError(text.substr(0, text.find('\n')));
  }
}

int64_t TakePeakGpuMemory() {
  try {
    return py::module_::import("census_worker.gpu").attr("take_peak_memory")().cast<int64_t>();
  } catch (const std::exception&) {
    return 0;
  }
}

void WatchLibraries() {
  py::module_::import("census_worker.reuse")
      .attr("watch_libraries")(py::cpp_function(&WatchForPatches));
}

void RememberState(const fs::path& scratch) {
  py::module_::import("census_worker.reuse").attr("move_into")(scratch.string());
}

void RestoreState(wire::Finished& finished) {
  try {
    finished.set_reusable(
        !SawPatch() && py::module_::import("census_worker.reuse").attr("restore")().cast<bool>());
  } catch (const std::exception&) {
    finished.set_reusable(false);
  }
}

pid_t ForkInterpreter() {
  PyOS_BeforeFork();
  const pid_t pid = fork();
  const int error = errno;
  if (pid == 0) {
    PyOS_AfterFork_Child();
    RemoveOpenMpRegistration();
  } else {
    PyOS_AfterFork_Parent();
  }
  errno = error;
  return pid;
}

}  // namespace census
