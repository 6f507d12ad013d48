cmake_minimum_required(VERSION 3.22)
project(Penrose VERSION 0.2.0 LANGUAGES C DESCRIPTION "A C stack for Tenstorrent's Blackhole chip, with a bit-exact emulator")

option(PENROSE_LIBRARY_ONLY "Build libpenrose and libpenrose_sim alone, which need only libc" OFF)
option(PENROSE_TESTS "Build the tests" OFF)
option(PENROSE_WERROR "Make warnings errors" ${PENROSE_TESTS})
set(PENROSE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/settings.cmake)
include(cmake/layer.cmake)
include(cmake/device.cmake)
include(cmake/install.cmake)

find_package(Threads REQUIRED)

# libpenrose, and the same objects as an archive for static programs and for tests of internal interfaces.
add_library(penrose SHARED)
add_library(penrose_static STATIC)
penrose_install_library(penrose penrose)

# Lowest layer first; docs/architecture.md describes them.
foreach(layer base emulator format driver runtime ops graph)
  add_subdirectory(src/${layer})
  penrose_add_layer(penrose ${layer})
  penrose_add_layer(penrose_static ${layer})
endforeach()

if(PENROSE_LIBRARY_ONLY)
  return()
endif()

find_package(PkgConfig REQUIRED)

# All but the tests.
add_custom_target(products)
add_dependencies(products penrose_sim penrose_cli)

add_subdirectory(src/model)
add_subdirectory(src/cli)
add_subdirectory(bindings/ggml)

include(packaging/deb.cmake)

if(PENROSE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
