# The environment's iconv.h is that of GNU libiconv, which libgit2 brings, and hides the C library's.
find_library(iconv_library iconv REQUIRED)
find_package(indicators CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
pkg_check_modules(git2 REQUIRED IMPORTED_TARGET libgit2)

add_library(census_client STATIC
  admin_commands.cc bundle.cc candidate.cc census_report.cc channel.cc config.cc config_text.cc
  connection.cc csv_report.cc curation_commands.cc diff_report.cc document.cc errors.cc git.cc
  licence.cc member_report.cc paper_list.cc private_server.cc progress.cc question_commands.cc
  session.cc source_files.cc submit_commands.cc text_file.cc toml_reading.cc
  check/changes.cc check/command.cc check/lock.cc check/old_code.cc check/report.cc)
target_link_libraries(census_client
  PUBLIC census_service census_wording
  PRIVATE census_transport ${iconv_library} OpenSSL::Crypto PkgConfig::git2 indicators::indicators
    tomlplusplus::tomlplusplus)

add_executable(census command_line.cc completion.cc help_page.cc main.cc)
target_link_libraries(census PRIVATE census_client CLI11::CLI11)
target_compile_definitions(census PRIVATE CENSUS_VERSION="${PROJECT_VERSION}")
optimise_lightly(command_line.cc)
