# Debian keeps man pages compressed, and has one copy of each common licence.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
execute_process(COMMAND gzip -9nf ${share}/man/man1/penrose.1 COMMAND_ERROR_IS_FATAL ANY)
file(WRITE ${share}/doc/penrose/copyright
     "Penrose is under the Apache License, version 2.0: see /usr/share/common-licenses/Apache-2.0.\n")
