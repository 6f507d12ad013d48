# The tests are in Python, and run their probes through this program.
add_executable(timing_replay replay.c)
penrose_kernels(timing_replay kernels)
target_link_libraries(timing_replay PRIVATE penrose_static)
