cmake_minimum_required(VERSION 3.25)
project(census VERSION 0.1.0 LANGUAGES C CXX)

option(CENSUS_WORKER_ONLY "Build only census-worker and its tests, which need no gRPC" OFF)
option(CENSUS_CUDA "Link the CUDA LibTorch, and fail if this torch has none" OFF)
set(CENSUS_SANITIZER "" CACHE STRING "address or thread: build the server with it, and no worker")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# A job's time goes to Python and LibTorch, so more optimisation would mostly lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")
# Files are compiled in batches, which share their headers' cost. So within one target, no two
# files may give the same name to private things.
option(CMAKE_UNITY_BUILD "Compile each target's files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 40)
# With no absolute paths in the batches, all checkouts share one ccache.
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR})

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Embed)
if(NOT CENSUS_WORKER_ONLY)
  find_package(gRPC CONFIG REQUIRED)
  find_package(CLI11 CONFIG REQUIRED)
endif()

include(cmake/embed.cmake)
if(CENSUS_SANITIZER)
  include(cmake/sanitizers.cmake)
endif()
include(cmake/precompile.cmake)

add_subdirectory(proto)
add_subdirectory(server)
if(NOT CENSUS_WORKER_ONLY)
  add_subdirectory(client)
endif()
if(NOT CENSUS_WORKER_ONLY AND NOT CENSUS_SANITIZER)
  add_custom_target(programs DEPENDS census censusd census-worker)
  include(cmake/install.cmake)
endif()

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
share_precompiled_headers(${PROJECT_SOURCE_DIR})
