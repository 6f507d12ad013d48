# What `cmake --install`, the .deb and the wheel hold. Files find each other by relative paths, so the tree can be moved.
set(CMAKE_INSTALL_DOCDIR share/doc/penrose)
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The end of the sonames. Raise it when a release changes a public struct or function, so that old binaries fail to load.
set(PENROSE_ABI 1)

set(PENROSE_PLUGIN_DIR ${CMAKE_INSTALL_LIBDIR}/penrose)
file(RELATIVE_PATH PENROSE_BIN_TO_LIB ${CMAKE_INSTALL_PREFIX}/bin ${CMAKE_INSTALL_FULL_LIBDIR})

# penrose_install_library(TARGET NAME [REQUIRES module]): with TARGET.pc, and as Penrose::NAME for find_package.
function(penrose_install_library target name)
  cmake_parse_arguments(ARG "" "REQUIRES" "" ${ARGN})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH $ORIGIN)
  if(NOT SKBUILD) # a wheel cannot hold links, and would have three copies
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PENROSE_ABI})
  endif()
  # Programs include "hw/protocol.h" as their kernels do. That folder comes last, so its other names hide nothing.
  target_compile_options(${target} INTERFACE $<INSTALL_INTERFACE:-idirafter$<INSTALL_PREFIX>/include/penrose>)
  install(TARGETS ${target} EXPORT Penrose INCLUDES DESTINATION include)

  file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" to_prefix ${to_prefix})
  configure_file(${PROJECT_SOURCE_DIR}/packaging/penrose.pc.in ${target}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${target}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# A library that other programs load by its path.
function(penrose_install_plugin target)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN/..)
  install(TARGETS ${target} DESTINATION ${PENROSE_PLUGIN_DIR})
endfunction()

# `penrose cc` expects bin/ and include/ side by side.
install(DIRECTORY include/penrose/ hw DESTINATION include/penrose)
install(DIRECTORY device/lib DESTINATION include/penrose/device)
install(DIRECTORY docs examples DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Until version 1, a minor version may change the API.
write_basic_package_version_file(PenroseConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Penrose NAMESPACE Penrose:: FILE PenroseTargets.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Penrose)
install(FILES packaging/PenroseConfig.cmake ${PROJECT_BINARY_DIR}/PenroseConfigVersion.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Penrose)
