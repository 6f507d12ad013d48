file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tests_support STATIC ${sources})
target_link_libraries(tests_support PUBLIC penrose_static PkgConfig::CMOCKA)
