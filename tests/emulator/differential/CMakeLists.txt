# The differential tester; docs/testing.md describes it.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
set(tester main.c explain.c simulator.c)
list(REMOVE_ITEM sources ${tester})
add_library(random_programs STATIC ${sources})
add_executable(differential ${tester})
target_link_libraries(differential PRIVATE random_programs ${CMAKE_DL_LIBS})

function(add_differential_test name settings)
  add_test(NAME differential_${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:penrose_sim> ${CMAKE_CROSSCOMPILING_EMULATOR}
                   $<TARGET_FILE:differential>)
  set_tests_properties(differential_${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${settings}")
endfunction()

add_differential_test(one_thread PENROSE_THREADS=1)
add_differential_test(two_threads PENROSE_THREADS=2)
add_differential_test(portable "PENROSE_THREADS=1;PENROSE_SIMD=base;PENROSE_TRANSLATE=0")
