# What the Python tests of this folder drive.
add_executable(model_probe probe.c)
target_link_libraries(model_probe PRIVATE penrose_model_static)
