# These use the emulator tests' assembler.
add_library(tests_check STATIC scene.c)
target_link_libraries(tests_check PUBLIC tests_emulator)

foreach(name cores faults idioms noc seeds threads)
  add_executable(check_${name} test_${name}.c)
  target_link_libraries(check_${name} PRIVATE tests_check)
  add_test(NAME check_${name} COMMAND check_${name})
  set_tests_properties(check_${name} PROPERTIES TIMEOUT 600)
endforeach()

# Two programs around a matmul kernel from a file, for remove_waits.py.
add_executable(check_matmul_chains other_matmul.c matmul_chains.c)
add_executable(check_matmul_tests other_matmul.c ${PROJECT_SOURCE_DIR}/tests/ops/test_matmul.c)
foreach(name chains tests)
  target_link_libraries(check_matmul_${name} PRIVATE tests_support)
endforeach()
