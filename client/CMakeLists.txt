find_package(ICU REQUIRED COMPONENTS i18n uc)
find_package(indicators CONFIG REQUIRED)
find_package(pugixml CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)

add_library(census_client STATIC
  errors.cc interrupt_note.cc
  capture/command.cc capture/recording.cc
  check/against_commit.cc check/against_lock.cc check/attribution.cc check/batch.cc check/command.cc
  check/judgement.cc check/lock.cc check/old_code.cc check/pairing.cc check/pins.cc
  check/record_text.cc check/report.cc check/sample.cc check/tree_changes.cc
  cli/admin_commands.cc cli/curation_commands.cc cli/question_commands.cc cli/submit_commands.cc
  cli/submitter_commands.cc
  lint/command.cc lint/gathering.cc lint/report.cc
  project/bundle.cc project/candidate.cc project/config.cc project/config_text.cc project/git.cc
  project/git_command.cc project/licence.cc project/naming.cc project/outline.cc
  project/paper_list.cc project/reach.cc project/source_files.cc project/source_tree.cc
  project/table_reader.cc project/text_file.cc project/toml_reading.cc project/upload.cc
  project/credentials.cc project/settings_files.cc project/work_tree.cc
  report/annotation.cc report/census_report.cc report/csv_report.cc report/diff_report.cc
  report/document.cc report/match_report.cc report/member_report.cc report/progress.cc
  report/repro.cc
  rpc/channel.cc rpc/connection.cc rpc/private_server.cc rpc/session.cc)
embed_text(census_client report/repro.py
  ../server/worker/python/census_worker/findings/demonstrations/interpreting.py
  python/census/capture/definitions.py python/census/capture/expressions.py
  python/census/capture/outlines.py python/census/capture/recorder.py
  python/census/capture/startup.py)
target_link_libraries(census_client
  PUBLIC census_reporting census_service
  PRIVATE ICU::i18n ICU::uc indicators::indicators nlohmann_json::nlohmann_json pugixml::pugixml
    re2::re2 tomlplusplus::tomlplusplus)

add_executable(census cli/command_line.cc cli/main.cc)
target_link_libraries(census PRIVATE census_client CLI11::CLI11)
target_compile_definitions(census PRIVATE CENSUS_VERSION="${PROJECT_VERSION}")
