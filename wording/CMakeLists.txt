add_library(census_wording STATIC phrases.cc words.cc)
target_link_libraries(census_wording PUBLIC census_messages)
