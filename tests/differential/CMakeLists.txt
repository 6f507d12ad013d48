# The differential tester; docs/testing.md describes it.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(differential ${sources})
target_link_libraries(differential PRIVATE ${CMAKE_DL_LIBS})

if(TARGET penrose_sim)
  foreach(threads 1 2)
    set(name differential_${threads}_threads)
    add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:differential> $<TARGET_FILE:penrose_sim>)
    set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT PENROSE_THREADS=${threads})
  endforeach()
endif()
