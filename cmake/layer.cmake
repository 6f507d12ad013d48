# A layer is one folder of src/, built as the object library pen_NAME.

option(PENROSE_AVX512_ON_AVX2 "Build the 64-byte vector bodies with AVX2 instructions, to test them on any x86 host" OFF)

# The instruction sets that each *_simd.c is built for. src/base/simd.h is the other half of this list.
set(PENROSE_SIMD_LEVELS base)
set(PENROSE_SIMD_base -DPEN_VEC_BYTES=16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND PENROSE_SIMD_LEVELS avx2 avx512)
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mlzcnt)
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    # gcc 12 otherwise rebuilds each vector constant from a general register on every call.
    list(APPEND avx2 -mtune-ctrl=^inter_unit_moves_to_vec)
  endif()
  set(PENROSE_SIMD_avx2 -DPEN_VEC_BYTES=32 ${avx2})
  set(PENROSE_SIMD_avx512 -DPEN_VEC_BYTES=64 ${avx2})
  if(PENROSE_AVX512_ON_AVX2)
    add_compile_definitions(PEN_AVX512_ON_AVX2)
  else()
    list(APPEND PENROSE_SIMD_avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  endif()
endif()

# penrose_layer(NAME [LIBRARIES ...] [EXCLUDE regex]): every .c file under the current folder.
function(penrose_layer name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  set(vector_sources ${sources})
  list(FILTER vector_sources INCLUDE REGEX "_simd\\.c$")
  list(FILTER sources EXCLUDE REGEX "_simd\\.c$")

  add_library(pen_${name} OBJECT ${sources})
  target_link_libraries(pen_${name} PUBLIC ${ARG_LIBRARIES})
  if(vector_sources)
    foreach(level ${PENROSE_SIMD_LEVELS})
      add_library(pen_${name}_${level} OBJECT ${vector_sources})
      target_compile_options(pen_${name}_${level} PRIVATE -DPEN_SIMD=${level} ${PENROSE_SIMD_${level}})
      target_sources(pen_${name} INTERFACE $<TARGET_OBJECTS:pen_${name}_${level}>)
    endforeach()
  endif()
endfunction()

# Puts a layer's objects into a library or program.
function(penrose_add_layer target name)
  target_link_libraries(${target} PRIVATE pen_${name})
endfunction()
