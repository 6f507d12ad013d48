// Operations on 32-bit lanes that C's vector types lack, for the emulator's *_simd.c files.
#ifndef PEN_EMULATOR_VECTOR_OPS_H
#define PEN_EMULATOR_VECTOR_OPS_H

#include <stdbool.h>

#include "base/vector.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define PEN_INLINE static inline __attribute__((always_inline))

// The x86 intrinsic of this width, on the given vector type.
#if PEN_VEC_BYTES == 64 && defined(__AVX512F__)
#define PEN_X86(name) _mm512_##name
typedef __m512i pen_x86_int;
typedef __m512 pen_x86_float;
#elif PEN_VEC_BYTES == 32 && defined(__AVX2__)
#define PEN_X86(name) _mm256_##name
typedef __m256i pen_x86_int;
typedef __m256 pen_x86_float;
#endif

#define PEN_EACH_LANE32(i) for (unsigned i = 0; i < PEN_LANES32; i++)

PEN_INLINE vu32 pen_splat32(uint32_t value) {
    return (vu32){0} + value;
}

PEN_INLINE vu32 pen_lane_numbers32(void) {
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const vu32 *)numbers;
}

// Defines an operation on `a` and `b` by its x86 instruction, and for other hosts by its meaning.
#ifdef PEN_X86
#define PEN_LANEWISE(name, type, intrinsic, meaning)                     \
    PEN_INLINE type name(type a, type b) {                               \
        return (type)PEN_X86(intrinsic)((pen_x86_int)a, (pen_x86_int)b); \
    }
#else
#define PEN_LANEWISE(name, type, intrinsic, meaning) \
    PEN_INLINE type name(type a, type b) {           \
        return (type)(meaning);                      \
    }
#endif

// pen_select32, for lanes of any width.
#define PEN_WHERE(condition, yes, no) pen_select32((vi32)(condition), (vu32)(yes), (vu32)(no))

PEN_LANEWISE(pen_min_u32, vu32, min_epu32, PEN_WHERE(a < b, a, b))
PEN_LANEWISE(pen_max_u32, vu32, max_epu32, PEN_WHERE(a > b, a, b))
PEN_LANEWISE(pen_min_i32, vi32, min_epi32, PEN_WHERE(a < b, a, b))
PEN_LANEWISE(pen_max_i32, vi32, max_epi32, PEN_WHERE(a > b, a, b))

// Bit i is the sign of lane i.
PEN_INLINE uint32_t pen_sign_bits32(vi32 x) {
#if PEN_VEC_BYTES == 64 && defined(__AVX512DQ__)
    return _mm512_movepi32_mask((__m512i)x);
#elif PEN_VEC_BYTES == 32 && defined(__AVX2__)
    return (uint32_t)_mm256_movemask_ps((__m256)x);
#elif PEN_VEC_BYTES == 16 && defined(__SSE2__)
    return (uint32_t)_mm_movemask_ps((__m128)x);
#else
    uint32_t bits = 0;
    PEN_EACH_LANE32(i) bits |= (uint32_t)x[i] >> 31 << i;
    return bits;
#endif
}

// Lane i is all ones if bit `first + i` is set.
PEN_INLINE vi32 pen_mask_from_bits32(uint32_t bits, unsigned first) {
    vu32 bit = pen_splat32(1U << first) << pen_lane_numbers32();
    return (bits & bit) == bit;
}

// Only where the host has an instruction for it.
#if defined(__FMA__) || defined(__aarch64__)
#define PEN_HAS_FUSED_MAD 1

PEN_INLINE vf32 pen_fused_mad(vf32 a, vf32 b, vf32 c) {
#ifdef PEN_X86
    return (vf32)PEN_X86(fmadd_ps)((pen_x86_float)a, (pen_x86_float)b, (pen_x86_float)c);
#else
    PEN_EACH_LANE32(i) c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    return c;
#endif
}
#endif

#endif
