pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET jansson libedit libxxhash)
penrose_layer(cli LIBRARIES penrose_model penrose PkgConfig::CLI_LIBRARIES EXCLUDE "/src/cli/(main\\.c$|manual/)")
set_source_files_properties(serve.c PROPERTIES COMPILE_DEFINITIONS PEN_PLUGIN_DIR="${PENROSE_PLUGIN_DIR}")

add_executable(penrose_cli main.c)
penrose_add_layer(penrose_cli cli)
penrose_add_layer(penrose_cli base)
set_target_properties(penrose_cli PROPERTIES OUTPUT_NAME penrose EXPORT_NAME cli INSTALL_RPATH $ORIGIN/${PENROSE_BIN_TO_LIB})
install(TARGETS penrose_cli EXPORT Penrose DESTINATION bin)

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_subdirectory(manual)
endif()
