// One vector body, built once per instruction set and picked at run time.
//
// A file named *_simd.c is compiled for every level, with PEN_VEC_BYTES set to that level's width. It defines a table
// of routines:
//
//     const pen_pack_routines PEN_SIMD_NAME(pen_pack) = {.rows = pack_rows};
//
// and ordinary code picks one:
//
//     PEN_SIMD_DECLARE(pen_pack_routines, pen_pack);
//     PEN_SIMD_PICK(pen_pack, pen_simd_best())->rows(...);
#ifndef PEN_BASE_SIMD_H
#define PEN_BASE_SIMD_H

typedef enum {
    PEN_SIMD_BASE, // what every host of the architecture has: SSE2, or NEON
    PEN_SIMD_AVX2,
    PEN_SIMD_AVX512,
} pen_simd_level;

// The highest level that the host has, lowered by PENROSE_SIMD=base|avx2. Tests loop from PEN_SIMD_BASE up to it.
pen_simd_level pen_simd_best(void);

const char *pen_simd_level_name(pen_simd_level level);

#define PEN_SIMD_PASTE(name, level) name##_##level
#define PEN_SIMD_EXPAND(name, level) PEN_SIMD_PASTE(name, level)
#define PEN_SIMD_NAME(name) PEN_SIMD_EXPAND(name, PEN_SIMD)

#ifdef __x86_64__
#define PEN_SIMD_DECLARE(type, name) extern const type name##_base, name##_avx2, name##_avx512
#define PEN_SIMD_PICK(name, level) \
    ((level) == PEN_SIMD_AVX512 ? &name##_avx512 : (level) == PEN_SIMD_AVX2 ? &name##_avx2 : &name##_base)
#else
#define PEN_SIMD_DECLARE(type, name) extern const type name##_base
#define PEN_SIMD_PICK(name, level) ((void)(level), &name##_base)
#endif

#endif
