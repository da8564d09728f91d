find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# The worker's own tests need no server, so they also build against a pip-installed torch.
add_executable(worker_tests worker/gpu_test.cc worker/reuse_test.cc worker/sandbox_test.cc)
target_link_libraries(worker_tests PRIVATE census_examiner census_sandbox GTest::gmock_main)
add_dependencies(worker_tests census-worker)
gtest_discover_tests(worker_tests DISCOVERY_MODE PRE_TEST TEST_FILTER Sandbox*)
# Each suite shares its warm workers.
add_test(NAME worker.reuse COMMAND worker_tests --gtest_filter=Reuse*)
add_test(NAME worker.gpu COMMAND worker_tests --gtest_filter=Gpu*)
set_tests_properties(worker.gpu PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "no usable GPU")
if(CENSUS_WORKER_ONLY)
  return()
endif()

add_executable(unit_tests
  unit/backlog_test.cc unit/channel_test.cc unit/client_test.cc unit/comparison_test.cc
  unit/lock_test.cc unit/method_test.cc unit/store_test.cc)
target_link_libraries(unit_tests PRIVATE census_api census_client GTest::gmock_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

# The end-to-end tests talk to the server through a Python client made from the protos.
set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
set(protos arguments census correction diff service submission)
list(TRANSFORM protos REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/proto/census/v1/\\1.proto")
file(MAKE_DIRECTORY ${stubs})
add_custom_command(OUTPUT ${stubs}/census/v1/service_pb2_grpc.py
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --python_out=${stubs} --grpc_out=${stubs}
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${protos}
  DEPENDS ${protos})
add_custom_target(python_stubs ALL DEPENDS ${stubs}/census/v1/service_pb2_grpc.py)

foreach(name api archives check ci_templates cli config corrections diff families findings fit
    isolation loading method operations pages questions real_code retries rewrites setup workers)
  add_test(NAME e2e.${name}
    COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/e2e/test_${name}.py)
  set_tests_properties(e2e.${name} PROPERTIES TIMEOUT 900
    ENVIRONMENT "CENSUS_DEVICE=cpu;CENSUS_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${stubs}")
endforeach()
