# For Clang. The libraries are the environment's, which GCC built without instrumentation.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -gline-tables-only -fno-omit-frame-pointer")
add_compile_options(-fclang-abi-compat=17 -Xclang -fno-pch-timestamp -Wno-nullability-completeness)
add_compile_options("SHELL:-Xclang -include -Xclang ${PROJECT_SOURCE_DIR}/tests/sanitizers/plain_libraries.h")

if(CENSUS_SANITIZER STREQUAL "address")
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()
