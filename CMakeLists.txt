cmake_minimum_required(VERSION 3.22)
project(Penrose VERSION 0.1.0 LANGUAGES C)

option(PENROSE_TESTS "Build the tests" ON)
set(PENROSE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/settings.cmake)
include(cmake/layer.cmake)
include(cmake/device.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Lowest layer first; docs/architecture.md describes them.
foreach(folder base emulator format driver runtime ops model cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
    add_subdirectory(src/${folder})
  endif()
endforeach()

# libpenrose, and the same objects as an archive for the tests of internal interfaces.
add_library(penrose SHARED)
add_library(penrose_static STATIC)
foreach(layer base emulator format driver runtime ops)
  if(TARGET pen_${layer})
    penrose_add_layer(penrose ${layer})
    penrose_add_layer(penrose_static ${layer})
  endif()
endforeach()
set_target_properties(penrose PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(PENROSE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
