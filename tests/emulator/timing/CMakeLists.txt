# Most tests are in Python, and run their probes through this program.
add_executable(timing_replay replay.c)
penrose_kernels(timing_replay kernels)
target_link_libraries(timing_replay PRIVATE penrose_static)

add_executable(timing_l1 test_l1.c)
target_link_libraries(timing_l1 PRIVATE tests_support)
add_test(NAME timing_l1 COMMAND timing_l1)
