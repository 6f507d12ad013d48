# Builds RISC-V images with the distribution's clang and lld, and embeds them in host objects.
find_program(PENROSE_DEVICE_CC NAMES clang REQUIRED DOC "The clang that builds device code")
find_program(PENROSE_DEVICE_LD NAMES ld.lld REQUIRED DOC "The lld that links device code")

# `penrose cc` reads the same two files of flags. With -mcmodel=medany everything is addressed relative to the pc, so the
# few relocations that the host applies are pointers in tables.
set(PENROSE_COMPILE_FLAGS ${PROJECT_SOURCE_DIR}/device/lib/compile_flags.txt)
set(PENROSE_LINK_FLAGS ${PROJECT_SOURCE_DIR}/device/lib/link_flags.txt)
set(PENROSE_DEVICE_FLAGS
    @${PENROSE_COMPILE_FLAGS} ${PENROSE_WERROR_FLAG} -Wshadow -I${PROJECT_SOURCE_DIR} -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)

# `penrose cc` finds the kernel library in ../include/penrose from itself, installed or not.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/penrose)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/device ${PROJECT_BINARY_DIR}/include/penrose/device SYMBOLIC)

function(penrose_device_object object source)
  # Reports name files from the repository's root. A launcher such as ccache may have made their paths relative.
  file(RELATIVE_PATH root ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/hw)
  string(REGEX REPLACE "hw$" "" root ${root})
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${PENROSE_DEVICE_CC} ${PENROSE_DEVICE_FLAGS} -ffile-prefix-map=${root}= ${ARGN}
            -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} ${PENROSE_COMPILE_FLAGS}
    DEPFILE ${object}.d
    VERBATIM)
endfunction()

# penrose_device_image(TARGET NAME SOURCE SCRIPT [SHARED_SOURCE...]): compiles SOURCE for each of the five cores, links
# it with the shared sources, and gives TARGET the pen_image called pen_image_NAME.
function(penrose_device_image target name source script)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  foreach(risc RANGE 4)
    penrose_device_object(${stem}.${risc}.o ${source} -DPEN_RISC=${risc})
    list(APPEND objects ${stem}.${risc}.o)
  endforeach()
  foreach(shared ${PROJECT_SOURCE_DIR}/device/lib/builtins.c ${ARGN})
    get_filename_component(part ${shared} NAME_WE)
    penrose_device_object(${stem}.${part}.o ${shared})
    list(APPEND objects ${stem}.${part}.o)
  endforeach()
  add_custom_command(
    OUTPUT ${stem}.elf
    COMMAND ${PENROSE_DEVICE_LD} @${PENROSE_LINK_FLAGS} -T ${script} ${objects} -o ${stem}.elf
    DEPENDS ${objects} ${script} ${PENROSE_LINK_FLAGS}
    VERBATIM)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/image.c.in ${stem}_image.c @ONLY)
  set_source_files_properties(${stem}_image.c PROPERTIES OBJECT_DEPENDS ${stem}.elf)
  target_sources(${target} PRIVATE ${stem}_image.c)
endfunction()

# Each kernel NAME.c under FOLDER becomes pen_image_NAME.
function(penrose_kernels target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    penrose_device_image(${target} ${name} ${source} ${PROJECT_SOURCE_DIR}/device/lib/kernel.ld)
  endforeach()
endfunction()
