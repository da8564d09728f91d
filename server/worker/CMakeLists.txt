pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp>=2.6)

# Python's torch knows where its own headers and libraries are. Torch's CMake package would also
# put the working directory on the RPATH.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_root OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_library(census_torch INTERFACE)
target_include_directories(census_torch SYSTEM INTERFACE
  ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
foreach(name c10 torch_cpu torch_python)
  find_library(${name}_library ${name} HINTS ${torch_root}/lib REQUIRED)
  target_link_libraries(census_torch INTERFACE ${${name}_library})
endforeach()

if(CENSUS_CUDA)
  # It registers its kernels as it loads. No symbol of it is named, so the linker would drop it.
  find_library(torch_cuda_library torch_cuda HINTS ${torch_root}/lib REQUIRED)
  target_link_libraries(census_torch INTERFACE
    -Wl,--push-state,--no-as-needed ${torch_cuda_library} -Wl,--pop-state)
endif()

add_library(census_sandbox STATIC
  sandbox/footprint.cc sandbox/gpu_devices.cc sandbox/lifeline.cc sandbox/sandbox.cc
  sandbox/sandbox_trial.cc sandbox/syscall_filter.cc)
target_link_libraries(census_sandbox PUBLIC census_ipc PRIVATE PkgConfig::seccomp)

add_executable(census-worker
  comparison/measures.cc comparison/observing.cc comparison/passes.cc
  comparison/rounding.cc comparison/specimen.cc
  formats/python_bridge.cc formats/python_subject.cc formats/script_arguments.cc
  formats/script_subject.cc formats/subject.cc
  probes/probe_runner.cc probes/findings.cc probes/further_calls.cc probes/groups.cc
  probes/masks.cc probes/portrait.cc probes/prober.cc probes/steps.cc
  process/child.cc process/huge_pages.cc process/interpreter.cc process/step.cc process/main.cc
  process/patch_watch.cc process/rehearsal.cc process/zygote.cc
  tensors/dataflow.cc tensors/device.cc tensors/differentiable.cc
  tensors/grouped_convolution.cc tensors/interceptor.cc tensors/tensors.cc
  weights/checkpoint.cc weights/colouring.cc weights/gradients.cc weights/weight_finder.cc
  weights/weight_order.cc weights/weights.cc)
target_link_libraries(census-worker PRIVATE census_sandbox census_torch Python::Python)
target_compile_definitions(census-worker PRIVATE CENSUS_PYTHON="${Python_EXECUTABLE}")
set_target_properties(census-worker PROPERTIES CXX_VISIBILITY_PRESET hidden)

# The worker looks for its Python package in ../lib/census.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/python ${PROJECT_BINARY_DIR}/lib/census SYMBOLIC)
