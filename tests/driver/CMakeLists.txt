add_library(tests_driver STATIC program.c suite.c)
target_link_libraries(tests_driver PUBLIC tests_support)

foreach(name card devices grid recover simulated transfer)
  add_executable(driver_${name} test_${name}.c)
  target_link_libraries(driver_${name} PRIVATE tests_driver)
  add_test(NAME driver_${name} COMMAND driver_${name})
  set_tests_properties(driver_${name} PROPERTIES TIMEOUT 600)
endforeach()

add_library(tests_stand_in OBJECT stand_in.c)
foreach(function open opendir mmap ioctl usleep clock_gettime pen_mmio_read pen_mmio_write)
  target_link_options(tests_stand_in INTERFACE LINKER:--wrap=${function})
endforeach()
foreach(name card recover transfer)
  target_link_libraries(driver_${name} PRIVATE tests_stand_in)
endforeach()
# In a reserved address space, qemu-user's SIGBUS does not reach the guard as a fault in the card's mapping.
set_tests_properties(driver_card PROPERTIES ENVIRONMENT_MODIFICATION QEMU_RESERVED_VA=unset:)
penrose_kernels(driver_recover ${CMAKE_CURRENT_SOURCE_DIR}/kernels)

add_test(NAME driver_selftest COMMAND penrose_cli selftest --device emu:columns=0x1a5b,banks=0x6d,fault=first-unpack)
set_tests_properties(driver_selftest PROPERTIES PASS_REGULAR_EXPRESSION
                     "firmware 19.7.0.*dispatch: an empty op +[1-9][0-9]+\n.*all [0-9]+ cases passed")
add_test(NAME driver_reported_hangs COMMAND penrose_cli selftest --no-times --device emu:columns=0x7,banks=0x3,fault=reported-hangs)
set_tests_properties(driver_reported_hangs PROPERTIES ENVIRONMENT PENROSE_CHECK=1)
add_test(NAME driver_cores COMMAND penrose_cli cores --device emu:p100 --json)
add_test(NAME driver_recover_command COMMAND penrose_cli recover --device emu:p150-140)
add_test(NAME driver_no_card COMMAND sh -c "\"$@\" info --device card:999 2>&1; echo exit $?" sh
                                     ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:penrose_cli>)
set_tests_properties(driver_no_card PROPERTIES PASS_REGULAR_EXPRESSION "/dev/tenstorrent/999 does not exist.*exit 1")

add_dependencies(driver_simulated penrose_sim)
target_compile_definitions(driver_simulated PRIVATE PEN_SIM_LIBRARY="$<TARGET_FILE:penrose_sim>")
