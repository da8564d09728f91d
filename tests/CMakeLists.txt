find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

if(NOT CENSUS_SANITIZER)
  add_subdirectory(worker)
endif()
if(CENSUS_WORKER_ONLY)
  return()
endif()

add_executable(unit_tests
  unit/access_test.cc unit/backlog_test.cc unit/cgroup_test.cc unit/channel_test.cc
  unit/client_test.cc unit/comparison_test.cc unit/engine_test.cc unit/lock_test.cc
  unit/method_test.cc unit/overview_test.cc unit/papers_test.cc unit/reach_test.cc
  unit/replicas_test.cc unit/sqlite_test.cc unit/store_test.cc)
set_property(SOURCE unit/client_test.cc
  PROPERTY COMPILE_DEFINITIONS CENSUS_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(unit_tests PRIVATE census_api census_client GTest::gmock_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST TEST_FILTER -*/Postgres NO_PRETTY_VALUES)
set(under_postgres ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/e2e/postgres.py)
add_test(NAME postgres.store
  COMMAND ${under_postgres} $<TARGET_FILE:unit_tests> --gtest_filter=*/Postgres --gtest_brief=1)

add_subdirectory(fuzz)
if(NOT CENSUS_SANITIZER)
  add_subdirectory(benchmarks)
endif()

# Without TSan it is only compiled, for the linter's sake.
add_library(visible_mutex OBJECT sanitizers/visible_mutex.cc)
target_link_libraries(visible_mutex PRIVATE absl::synchronization)
if(CENSUS_SANITIZER STREQUAL "thread")
  foreach(program censusd unit_tests)
    target_sources(${program} PRIVATE $<TARGET_OBJECTS:visible_mutex>)
    set_target_properties(${program} PROPERTIES ENABLE_EXPORTS ON)
  endforeach()
endif()

# The end-to-end tests talk to the server through a Python client made from the protos.
set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
set(protos access admin arguments census correction diff probe service submission)
list(TRANSFORM protos REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/proto/census/v1/\\1.proto")
list(APPEND protos ${PROJECT_SOURCE_DIR}/proto/census/internal/v1/worker.proto
  ${PROJECT_SOURCE_DIR}/proto/census/internal/v1/error_details.proto)
file(MAKE_DIRECTORY ${stubs})
add_custom_command(OUTPUT ${stubs}/census/v1/service_pb2_grpc.py
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --python_out=${stubs} --grpc_out=${stubs}
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${protos}
  DEPENDS ${protos})
add_custom_target(python_stubs ALL DEPENDS ${stubs}/census/v1/service_pb2_grpc.py)

function(add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "UNDER;FILES")
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/e2e
    COMMAND ${arg_UNDER} ${Python_EXECUTABLE} -B -m pytest -q ${arg_FILES})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
    ENVIRONMENT "CENSUS_DEVICE=cpu;CENSUS_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${stubs}")
endfunction()

# With CONFIGURE_DEPENDS, ninja would never say that it has no work. A new file changes the folder.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS e2e)
file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/e2e e2e/test_*.py)
foreach(file ${files})
  string(REGEX REPLACE "test_(.*)\\.py" "\\1" name ${file})
  add_pytest(e2e.${name} FILES ${file})
endforeach()
# The same comparisons, with compiled kernels.
add_pytest(gpu.kernels UNDER ${CMAKE_COMMAND} -E env CENSUS_TEST_GPU=1 FILES test_kernels.py -rs -k its_reference)
set_tests_properties(gpu.kernels PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "no usable GPU")
# Under postgres.py, each server that these start has its store there.
add_pytest(postgres.api UNDER ${under_postgres} FILES test_api.py test_corrections.py test_questions.py)
add_pytest(postgres.repositories UNDER ${under_postgres} FILES test_repositories.py test_submissions.py)
add_pytest(postgres.pages UNDER ${under_postgres} FILES test_live_pages.py test_member_page.py)
