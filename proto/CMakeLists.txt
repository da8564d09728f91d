function(add_proto_library name)
  add_library(${name} STATIC ${ARGN})
  protobuf_generate(TARGET ${name} IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR})
  # Generated files reuse their private names.
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
endfunction()

add_proto_library(census_messages
  census/v1/access.proto census/v1/arguments.proto census/v1/census.proto census/v1/check.proto
  census/v1/correction.proto census/v1/diff.proto census/v1/probe.proto census/v1/submission.proto)

add_proto_library(census_internal
  census/internal/v1/awaited.proto census/internal/v1/records.proto census/internal/v1/worker.proto)
target_link_libraries(census_internal PUBLIC census_messages)

add_library(census_support STATIC
  support/loopback.cc support/phrases.cc support/process.cc support/sha256.cc support/words.cc)
target_link_libraries(census_support PUBLIC census_messages absl::statusor PRIVATE OpenSSL::Crypto)

if(CENSUS_WORKER_ONLY)
  return()
endif()

find_package(tomlplusplus CONFIG REQUIRED)
add_library(census_reporting STATIC support/declaration_text.cc support/overview.cc)
target_link_libraries(census_reporting PUBLIC census_support PRIVATE tomlplusplus::tomlplusplus)

add_proto_library(census_service census/v1/admin.proto census/v1/service.proto)
protobuf_generate(TARGET census_service IMPORT_DIRS ${CMAKE_CURRENT_SOURCE_DIR} LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_link_libraries(census_service PUBLIC census_messages gRPC::grpc++)

add_proto_library(census_replica_state census/internal/v1/replica.proto)
target_link_libraries(census_replica_state PUBLIC census_service)

add_proto_library(grpc_health grpc/health/v1/health.proto)
add_proto_library(census_error_details census/internal/v1/error_details.proto)
