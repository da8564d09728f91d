find_package(httplib CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)

add_library(census_core STATIC
  core/alignment.cc core/arguments.cc core/battery.cc core/catalogue.cc core/clusters.cc
  core/comparison.cc core/digest.cc core/families.cc core/result.cc core/sha256.cc
  core/shared_input.cc core/verdict.cc)
target_link_libraries(census_core PUBLIC census_internal absl::statusor PRIVATE OpenSSL::Crypto)

# The fingerprints of the known references are compiled in.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalogue/fingerprints.tsv)
file(READ catalogue/fingerprints.tsv fingerprints)
file(CONFIGURE OUTPUT fingerprints.inc CONTENT "R\"tsv(@fingerprints@)tsv\"\n" @ONLY)
set_property(SOURCE core/catalogue.cc PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

add_library(census_ipc STATIC ipc/channel.cc ipc/descriptor.cc ipc/scratch.cc)
target_link_libraries(census_ipc PUBLIC census_core)

add_library(census_store STATIC
  store/censuses.cc store/database.cc store/events.cc store/files.cc store/result_cache.cc
  store/schema.cc store/store.cc store/submissions.cc)
target_link_libraries(census_store
  PUBLIC census_ipc census_service PRIVATE PkgConfig::sqlite3 absl::random_random)

add_library(census_metrics STATIC metrics/metrics.cc)
target_link_libraries(census_metrics PUBLIC census_messages PRIVATE prometheus-cpp::core)

add_library(census_scheduler STATIC
  scheduler/backlog.cc scheduler/child.cc scheduler/differ.cc scheduler/examiner.cc
  scheduler/pipeline.cc scheduler/scheduler.cc scheduler/work_key.cc scheduler/worker_process.cc)
target_link_libraries(census_scheduler PUBLIC census_store census_metrics spdlog::spdlog)

add_library(census_api STATIC api/grpc_server.cc api/handlers.cc api/paging.cc api/validation.cc)
target_link_libraries(census_api PUBLIC census_scheduler PRIVATE gRPC::grpc++_reflection grpc_health)
target_compile_definitions(census_api PUBLIC CENSUS_VERSION="${PROJECT_VERSION}")

add_executable(censusd flags.cc logging.cc main.cc web/http_server.cc)
target_link_libraries(censusd PRIVATE census_api httplib::httplib CLI11::CLI11)

add_subdirectory(worker)
