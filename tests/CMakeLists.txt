find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

add_executable(unit_tests
  unit/backlog_test.cc unit/channel_test.cc unit/client_test.cc unit/comparison_test.cc
  unit/method_test.cc unit/sandbox_test.cc unit/store_test.cc)
target_link_libraries(unit_tests PRIVATE census_api census_client census_sandbox GTest::gmock_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST)

# The end-to-end tests talk to the server through a Python client made from the protos.
set(stubs ${CMAKE_CURRENT_BINARY_DIR}/stubs)
set(protos arguments census diff service submission)
list(TRANSFORM protos REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/proto/census/v1/\\1.proto")
file(MAKE_DIRECTORY ${stubs})
add_custom_command(OUTPUT ${stubs}/census/v1/service_pb2_grpc.py
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --python_out=${stubs} --grpc_out=${stubs}
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_python_plugin> ${protos}
  DEPENDS ${protos})
add_custom_target(python_stubs ALL DEPENDS ${stubs}/census/v1/service_pb2_grpc.py)

foreach(name api archives cli config diff families findings fit isolation loading method
    operations real_code rewrites setup)
  add_test(NAME e2e.${name}
    COMMAND ${Python_EXECUTABLE} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/e2e/test_${name}.py)
  set_tests_properties(e2e.${name} PROPERTIES TIMEOUT 900
    ENVIRONMENT "CENSUS_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${stubs}")
endforeach()
