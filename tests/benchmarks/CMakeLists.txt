add_executable(store_ceiling store_ceiling.cc)
target_link_libraries(store_ceiling PRIVATE census_store absl::random_random)
