# The emulator's fuzz target; docs/testing.md describes it.
function(add_fuzzer name)
  add_executable(${name} target.c actions.c damage.c ${ARGN})
  target_link_libraries(${name} PRIVATE random_programs)
  penrose_add_layer(${name} emulator)
  penrose_add_layer(${name} base)
endfunction()

add_fuzzer(fuzz_emulator main.c)
add_test(NAME fuzz_emulator COMMAND fuzz_emulator --seeds 0 500)
set_tests_properties(fuzz_emulator PROPERTIES TIMEOUT 600)

if(PENROSE_SANITIZE MATCHES "fuzzer-no-link")
  add_fuzzer(libfuzzer_emulator)
  target_link_options(libfuzzer_emulator PRIVATE -fsanitize=fuzzer)
endif()
