find_package(indicators CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)

add_library(census_client STATIC
  bundle.cc census_report.cc commands.cc config.cc config_text.cc connection.cc
  diff_command.cc diff_report.cc document.cc git.cc licence.cc member_report.cc private_server.cc progress.cc session.cc source_files.cc words.cc)
target_link_libraries(census_client
  PUBLIC census_service
  PRIVATE OpenSSL::Crypto PkgConfig::git2 indicators::indicators tomlplusplus::tomlplusplus)

add_executable(census main.cc)
target_link_libraries(census PRIVATE census_client CLI11::CLI11)
target_compile_definitions(census PRIVATE CENSUS_VERSION="${PROJECT_VERSION}")
