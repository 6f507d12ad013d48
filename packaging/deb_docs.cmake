# Debian keeps man pages compressed, and a package's licence under the name "copyright".
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
execute_process(COMMAND gzip -9nf ${share}/man/man1/penrose.1 COMMAND_ERROR_IS_FATAL ANY)
file(COPY_FILE ${share}/doc/penrose/LICENSE ${share}/doc/penrose/copyright)
