add_executable(model_blank test_blank.c)
target_link_libraries(model_blank PRIVATE penrose_model_static tests_support)
add_test(NAME model_blank COMMAND model_blank)

# What the Python tests of this folder drive.
add_executable(model_probe probe.c)
target_link_libraries(model_probe PRIVATE penrose_model_static)
add_executable(chat_probe chat_probe.c)
target_link_libraries(chat_probe PRIVATE penrose_model_static)

# libFuzzer targets; docs/model-files.md says how to run them. Any other build only compiles them.
# An archive of their own spares them an instrumented build of the device's layers.
add_library(model_fuzz_exercise STATIC fuzz/exercise.c ${PROJECT_SOURCE_DIR}/src/ops/rope_angles.c)
penrose_add_layer(model_fuzz_exercise model)
penrose_add_layer(model_fuzz_exercise format)
penrose_add_layer(model_fuzz_exercise base)
foreach(reader gguf jinja safetensors tokenizer)
  if(PENROSE_SANITIZE MATCHES fuzzer-no-link)
    add_executable(fuzz_${reader} fuzz/fuzz_${reader}.c)
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${reader} OBJECT fuzz/fuzz_${reader}.c)
  endif()
  target_link_libraries(fuzz_${reader} PRIVATE model_fuzz_exercise)
endforeach()
