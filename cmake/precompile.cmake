# Most of a file's compile time goes to the headers of the standard library, Abseil and Protobuf.
set(common_headers
  <algorithm> <filesystem> <format> <fstream> <functional> <future> <iostream> <map> <set> <span>
  <absl/container/flat_hash_map.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_join.h> <absl/strings/str_split.h> <absl/synchronization/mutex.h>
  <google/protobuf/duration.pb.h> <google/protobuf/map_field.h> <google/protobuf/timestamp.pb.h>
  <google/protobuf/wire_format.h>)

file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(census_headers OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
set_target_properties(census_headers PROPERTIES UNITY_BUILD OFF)
target_link_libraries(census_headers PRIVATE protobuf::libprotobuf)
target_precompile_headers(census_headers PRIVATE ${common_headers})

# Clang's precompiled header names files of its own build, so ccache must not hand it to another.
# What is compiled with it can still be shared: ccache then hashes this list in its place.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set_target_properties(census_headers PROPERTIES CXX_COMPILER_LAUNCHER "")
  file(SHA256 ${PROJECT_SOURCE_DIR}/tests/sanitizers/plain_libraries.h first_header)
  string(SHA256 header_list "${common_headers}")
  file(CONFIGURE OUTPUT CMakeFiles/census_headers.dir/cmake_pch.hxx.pch.sum
    CONTENT "${first_header} ${header_list}")
endif()

# Gives those headers to each target under `folder`.
function(share_precompiled_headers folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type MATCHES "STATIC_LIBRARY|EXECUTABLE")
      target_precompile_headers(${target} REUSE_FROM census_headers)
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder ${subfolders})
    share_precompiled_headers(${subfolder})
  endforeach()
endfunction()
