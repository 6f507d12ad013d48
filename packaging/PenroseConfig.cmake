# find_package(Penrose) gives the libraries Penrose::penrose and Penrose::model, the command Penrose::cli, and this function.
include(${CMAKE_CURRENT_LIST_DIR}/PenroseTargets.cmake)

# penrose_add_kernel(TARGET SOURCE [OPTIONS option...] [DEPENDS header...]): builds NAME.elf from NAME.c with
# `penrose cc`, in the current binary folder.
function(penrose_add_kernel target source)
  cmake_parse_arguments(PARSE_ARGV 2 ARG "" "" "OPTIONS;DEPENDS")
  get_filename_component(name ${source} NAME_WLE)
  set(kernel ${CMAKE_CURRENT_BINARY_DIR}/${name}.elf)
  add_custom_command(
    OUTPUT ${kernel}
    COMMAND Penrose::cli cc ${source} ${ARG_OPTIONS} -o ${kernel}
    DEPENDS Penrose::cli ${source} ${ARG_DEPENDS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS ${kernel})
endfunction()
