add_library(census_transport STATIC loopback.cc)
target_link_libraries(census_transport PRIVATE absl::strings)
set_source_files_properties(loopback.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
