# libggml-penrose, the llama.cpp plug-in. It is built only when PENROSE_GGML says which ggml it is for.
set(PENROSE_GGML "" CACHE PATH "A llama.cpp or ggml source tree, or the prefix where llama.cpp is installed")
if(NOT PENROSE_GGML)
  return()
endif()

set(declared_version 0.12.0) # whose private interface declared_interface.h has

find_path(tree src/ggml-backend-impl.h PATHS ${PENROSE_GGML}/ggml ${PENROSE_GGML} NO_DEFAULT_PATH NO_CACHE)
find_file(package ggml-version.cmake PATHS ${PENROSE_GGML} PATH_SUFFIXES lib/cmake/ggml lib64/cmake/ggml NO_DEFAULT_PATH NO_CACHE)
if(tree)
  file(STRINGS ${tree}/CMakeLists.txt parts REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
  list(TRANSFORM parts REPLACE "[^0-9]" "")
  list(JOIN parts . version)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tree}/CMakeLists.txt)
  set(headers ${tree}/include ${tree}/src)
elseif(package)
  include(${package})
  set(version ${PACKAGE_VERSION})
  if(NOT version STREQUAL declared_version)
    message(FATAL_ERROR "${PENROSE_GGML} has ggml ${version}. For any but ${declared_version}, set PENROSE_GGML to its source tree.")
  endif()
  set(headers ${PENROSE_GGML}/include)
else()
  message(FATAL_ERROR "PENROSE_GGML is ${PENROSE_GGML}, which holds neither ggml's source nor an installed ggml.")
endif()

# ggml's own functions come from the program that loads the plug-in.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ggml-penrose MODULE ${sources})
target_include_directories(ggml-penrose PRIVATE ${headers})
target_compile_definitions(ggml-penrose PRIVATE PG_GGML_VERSION="${version}" PG_HAS_SOURCE_TREE=$<BOOL:${tree}>)
target_link_libraries(ggml-penrose PRIVATE penrose Threads::Threads m)
add_dependencies(products ggml-penrose)
