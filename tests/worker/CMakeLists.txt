# The worker's own tests need no server, so they also build against a pip-installed torch.
add_executable(worker_tests gpu_test.cc reuse_test.cc sandbox_test.cc)
target_link_libraries(worker_tests PRIVATE census_examiner census_sandbox GTest::gmock_main)
add_dependencies(worker_tests census-worker)
gtest_discover_tests(worker_tests DISCOVERY_MODE PRE_TEST TEST_FILTER Sandbox*)
# Each suite shares its warm workers.
add_test(NAME worker.reuse COMMAND worker_tests --gtest_filter=Reuse*)
add_test(NAME worker.gpu COMMAND worker_tests --gtest_filter=Gpu*)
set_tests_properties(worker.gpu PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "no usable GPU")
