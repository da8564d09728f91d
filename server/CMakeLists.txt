add_library(census_core STATIC
  core/alignment.cc core/arguments.cc core/battery.cc core/bounded_parse.cc core/catalogue.cc
  core/clusters.cc core/comparison.cc core/digest.cc core/distance.cc core/examination.cc
  core/families.cc core/findings.cc core/papers.cc core/result.cc core/shared_input.cc
  core/coverage.cc core/discrepancies.cc core/showings.cc core/survey.cc core/transcript.cc
  core/layouts.cc core/likeness.cc core/packing.cc core/places.cc core/verdict.cc
  core/versions.cc)
target_link_libraries(census_core PUBLIC census_internal census_support absl::statusor)
embed_text(census_core catalogue/fingerprints.tsv catalogue/references.py)

add_library(census_ipc STATIC ipc/cgroup.cc ipc/channel.cc ipc/descriptor.cc ipc/scratch.cc)
target_link_libraries(census_ipc PUBLIC census_core)

add_library(census_examiner STATIC
  examiner/child.cc examiner/differ.cc examiner/examiner.cc examiner/planned_comparison.cc
  examiner/archive_sizes.cc examiner/pool.cc examiner/runner.cc examiner/stage_clock.cc
  examiner/worker_process.cc)
target_link_libraries(census_examiner PUBLIC census_ipc)

if(NOT CENSUS_SANITIZER)
  add_subdirectory(worker)
endif()
if(CENSUS_WORKER_ONLY)
  return()
endif()

find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
pkg_check_modules(pq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)

add_library(census_sql STATIC
  store/sql/notifier.cc store/sql/database.cc store/sql/postgres.cc store/sql/postgres_connection.cc
  store/sql/sqlite.cc)
target_link_libraries(census_sql
  PUBLIC census_ipc absl::crc32c
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::pq PkgConfig::sqlite3 spdlog::spdlog)

add_library(census_store STATIC
  store/awaited_requests.cc store/backfill.cc store/backup.cc store/censuses.cc store/copy.cc
  store/corrections.cc store/erasure.cc store/events.cc store/files.cc store/folder_lock.cc
  store/earlier.cc store/holders.cc store/member_code.cc store/source_query.cc
  store/kin.cc store/member_query.cc store/membership.cc store/paper_changes.cc store/papers.cc
  store/reconcile.cc store/replicas.cc store/repositories.cc store/rerun.cc store/result_cache.cc
  store/rows.cc store/schema.cc store/store.cc store/submissions.cc store/surveys.cc store/tasks.cc
  store/tokens.cc store/unused_files.cc)
target_link_libraries(census_store
  PUBLIC census_replica_state census_sql PRIVATE OpenSSL::Crypto absl::random_random)

add_library(census_metrics STATIC metrics/metrics.cc)
target_link_libraries(census_metrics PUBLIC census_core PRIVATE prometheus-cpp::core)

add_library(census_scheduler STATIC
  scheduler/backlog.cc scheduler/claimer.cc scheduler/lone_task_feed.cc scheduler/pipeline.cc
  scheduler/scan_shares.cc scheduler/scheduler.cc scheduler/shared_task_feed.cc
  scheduler/store_gauge.cc scheduler/work_key.cc)
target_link_libraries(census_scheduler
  PUBLIC census_examiner census_store census_metrics spdlog::spdlog)

add_library(census_access STATIC
  access/caller.cc access/admission.cc access/local_peer.cc access/quotas.cc access/secret_file.cc
  access/tls.cc)
target_link_libraries(census_access PUBLIC census_store PRIVATE OpenSSL::SSL)

add_library(census_api STATIC
  api/admin.cc api/awaited_requests.cc api/grpc_call.cc api/grpc_server.cc api/handlers.cc
  api/paging.cc api/stall_watch.cc api/validation.cc)
target_link_libraries(census_api
  PUBLIC census_access census_scheduler
  PRIVATE census_error_details gRPC::grpc++_reflection grpc_health)
target_compile_definitions(census_api PUBLIC CENSUS_VERSION="${PROJECT_VERSION}")

add_subdirectory(web)

add_executable(censusd
  daemon/flags.cc daemon/listeners.cc daemon/logging.cc daemon/main.cc daemon/settings.cc
  daemon/stop_signals.cc daemon/sweeper.cc daemon/upgrader.cc)
target_link_libraries(censusd
  PRIVATE census_web CLI11::CLI11 tomlplusplus::tomlplusplus)
