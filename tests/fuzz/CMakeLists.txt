add_library(fuzz_mutation STATIC mutation.cc)
target_link_libraries(fuzz_mutation PUBLIC census_internal)

# Without a sanitizer they are only compiled, for the linter's sake.
function(add_fuzzer name)
  if(CENSUS_SANITIZER STREQUAL "address")
    add_executable(fuzz_${name} ${name}.cc)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} STATIC ${name}.cc)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
endfunction()

add_fuzzer(replies census_ipc fuzz_mutation)
add_fuzzer(bucket_keys census_core fuzz_mutation)
add_fuzzer(cursors census_api)
add_fuzzer(config census_client)
add_fuzzer(lock census_client)
