// Vector types of the width that the including *_simd.c is being built for; see base/simd.h.
#ifndef PEN_BASE_VECTOR_H
#define PEN_BASE_VECTOR_H

#include <stdint.h>

#include "base/simd.h"

// Unaligned and free to alias, so that a pointer to any memory may be cast to one.
#define PEN_VECTOR(type, bytes) type __attribute__((vector_size(bytes), aligned(1), may_alias))

typedef PEN_VECTOR(uint8_t, PEN_VEC_BYTES) vu8;
typedef PEN_VECTOR(int8_t, PEN_VEC_BYTES) vi8;
typedef PEN_VECTOR(uint16_t, PEN_VEC_BYTES) vu16;
typedef PEN_VECTOR(int16_t, PEN_VEC_BYTES) vi16;
typedef PEN_VECTOR(uint32_t, PEN_VEC_BYTES) vu32;
typedef PEN_VECTOR(int32_t, PEN_VEC_BYTES) vi32;
typedef PEN_VECTOR(uint64_t, PEN_VEC_BYTES) vu64;
typedef PEN_VECTOR(float, PEN_VEC_BYTES) vf32;

enum { PEN_LANES32 = PEN_VEC_BYTES / 4, PEN_LANES16 = PEN_VEC_BYTES / 2 };

// Lanes of `yes` where `mask`, the result of a comparison, is set, and of `no` elsewhere.
static inline vu32 pen_select32(vi32 mask, vu32 yes, vu32 no) {
    return (yes & (vu32)mask) | (no & ~(vu32)mask);
}

#endif
