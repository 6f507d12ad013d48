# `cpack` in the build folder packs what is installed as one .deb.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME penrose)
set(CPACK_PACKAGE_CONTACT "The Penrose maintainers <penrose@localhost>" CACHE STRING "Who answers for the .deb")
set(CPACK_PACKAGE_DESCRIPTION "The penrose command, the libraries with their headers, and the kernel library.
They run language models, ops and kernels on a card, or else on the emulator.")
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/deb_docs.cmake)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, libdw1") # which is loaded only for a report
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "clang, lld")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS gdb-multiarch)
include(CPack)
