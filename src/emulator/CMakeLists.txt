penrose_layer(emulator LIBRARIES pen_base EXCLUDE "/abi/")

# The emulator behind the libttsim ABI. Its threads may outlive a client's dlclose, so it is never unloaded.
add_library(penrose_sim SHARED abi/libttsim.c)
penrose_add_layer(penrose_sim emulator)
penrose_add_layer(penrose_sim base)
target_link_options(penrose_sim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map
                    LINKER:-z,nodelete)
penrose_install_plugin(penrose_sim)

if(NOT CMAKE_CROSSCOMPILING)
  set(descriptor ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/soc_descriptor.yaml)
  add_executable(write_soc_descriptor abi/soc_descriptor.c)
  set_target_properties(write_soc_descriptor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_custom_command(OUTPUT ${descriptor} COMMAND write_soc_descriptor ${descriptor} DEPENDS write_soc_descriptor VERBATIM)
  target_sources(penrose_sim PRIVATE ${descriptor})
  install(FILES ${descriptor} DESTINATION ${PENROSE_PLUGIN_DIR})
endif()
