// Vectors for working on rows of SrcA, SrcB and Dest, and the operations on them that C lacks.
//
// A vector of 16-bit lanes holds a row, or on narrow hosts half of one. It has two halves, which each make a vector of
// 32-bit lanes: its even and its odd columns.
//
// AVX-512 builds use 256 bits too, unless the including file defines PEN_TWO_ROWS. A vector then holds two rows, and
// they are its halves. Either way, a half has its columns in the order of Dest's 32-bit rows.
#ifndef PEN_EMULATOR_TENSIX_ROW_LANES_H
#define PEN_EMULATOR_TENSIX_ROW_LANES_H

#if PEN_VEC_BYTES > 32 && !(defined(PEN_TWO_ROWS) && defined(__AVX512BW__))
#undef PEN_VEC_BYTES
#define PEN_VEC_BYTES 32
#endif

#include "emulator/common/bits.h"
#include "emulator/common/vector_ops.h"
#include "emulator/tensix/src.h"

enum { VECTOR_ROWS = PEN_VEC_BYTES > 32 ? 2 : 1, HALVES = 2, ROW_HALVES = HALVES / VECTOR_ROWS };

#define FOR_EACH_HALF(half, halves) _Pragma("GCC unroll 2") for (unsigned half = 0; half < (halves); half++)

#define FOR_EACH_SLICE(column) \
    _Pragma("GCC unroll 1") for (size_t column = 0; column < PEN_ROW_DATUMS; column += PEN_LANES16)

PEN_LANEWISE(max16, vu16, max_epu16, PEN_WHERE(a > b, a, b))
PEN_LANEWISE(min16, vu16, min_epu16, PEN_WHERE(a < b, a, b))
PEN_LANEWISE(max8, vu8, max_epu8, PEN_WHERE(a > b, a, b))
PEN_LANEWISE(min8_signed, vi8, min_epi8, PEN_WHERE(a < b, a, b))
PEN_LANEWISE(subtract_to_zero8, vu8, subs_epu8, max8(a, b) - b)
PEN_LANEWISE(subtract_to_zero16, vu16, subs_epu16, max16(a, b) - b)
PEN_LANEWISE(add_saturating16, vu16, adds_epi16,
             PEN_WHERE((vi16)(~(a ^ b) & (a ^ (a + b))) < 0, INT16_MAX + (a >> 15), a + b))
PEN_LANEWISE(shift_right32, vu32, srlv_epi32, a >> (b & 31) & (vu32)((vi32)b < 32))
PEN_LANEWISE(shift_right_signed32, vu32, srav_epi32, (vi32)a >> pen_min_i32((vi32)b, (vi32)pen_splat32(31)))

PEN_INLINE vu16 splat16(uint16_t value) {
    return (vu16){0} + value;
}

// negate_if takes the sign of `b`, and is for where `a` is zero if `b` is. zero_unless is for a `b` that has no sign.
#if PEN_VEC_BYTES > 32
#define BY_SIGN(bits)                                                                                                  \
    PEN_INLINE vu##bits negate_if##bits(vu##bits a, vu##bits b) {                                                      \
        return (vu##bits)_mm512_mask_sub_epi##bits((__m512i)a, _mm512_movepi##bits##_mask((__m512i)b), (__m512i){0},   \
                                                   (__m512i)a);                                                        \
    }                                                                                                                  \
    PEN_INLINE vu##bits zero_unless##bits(vu##bits a, vu##bits b) {                                                    \
        return (vu##bits)_mm512_maskz_mov_epi##bits(_mm512_test_epi##bits##_mask((__m512i)b, (__m512i)b), (__m512i)a); \
    }
#else
#define BY_SIGN(bits)                                                                          \
    PEN_LANEWISE(negate_if##bits, vu##bits, sign_epi##bits, PEN_WHERE((vi##bits)b < 0, -a, a)) \
    PEN_LANEWISE(zero_unless##bits, vu##bits, sign_epi##bits, a &(vu##bits)(b != 0))
#endif
BY_SIGN(16)
BY_SIGN(32)

PEN_INLINE vu32 absolute32(vu32 x) {
#ifdef PEN_X86
    return (vu32)PEN_X86(abs_epi32)((pen_x86_int)x);
#else
    return negate_if32(x, x);
#endif
}

#ifdef __AVX512BW__
// 2^(top - count), or 0 where that is a fraction.
PEN_INLINE vu16 power_of_two16(vu16 count, uint8_t top) {
    return (vu16)PEN_X86(srlv_epi16)((pen_x86_int)splat16(1 << top), (pen_x86_int)count);
}
#elif defined(PEN_X86)
// 2^(top - count) for a count below 256, or 0 where that is a fraction. Each of its bytes is looked up.
PEN_INLINE vu16 power_of_two16(vu16 count, uint8_t top) {
    const __m256i low_bytes =
        _mm256_set_epi64x(0x0E0E0C0C0A0A0808, 0x0606040402020000, 0x0E0E0C0C0A0A0808, 0x0606040402020000);
    const __m256i powers = _mm256_set_epi64x(0x0102040810204080, 0, 0x0102040810204080, 0);
    __m256i offsets = (__m256i)splat16(0x7870 + (15 - top) * 0x0101); // an index past 0x7F looks up zero
    return (vu16)_mm256_shuffle_epi8(powers, _mm256_adds_epu8(_mm256_shuffle_epi8((__m256i)count, low_bytes), offsets));
}
#endif

// Signed x / 2^count, to the nearest and ties up, for a count below 256.
PEN_INLINE vu16 shift_rounding16(vu16 x, vu16 count) {
#ifdef PEN_X86
    vu16 power = power_of_two16(count, 15); // 2^15 reads as negative, which the last step undoes
    return negate_if16((vu16)PEN_X86(mulhrs_epi16)((pen_x86_int)x, (pen_x86_int)power), power);
#else
    vi16 doubled = (vi16)x >> (vi16)min16(count - 1, splat16(15));
    return (vu16)PEN_WHERE(count == 0, x, doubled - (doubled >> 1));
#endif
}

// The same for a count that is one greater, which saves x86 a step.
PEN_INLINE vu16 halve_and_shift16(vu16 x, vu16 count) {
#ifdef PEN_X86
    return (vu16)PEN_X86(mulhrs_epi16)((pen_x86_int)x, (pen_x86_int)power_of_two16(count, 14));
#else
    return shift_rounding16(x, count + 1);
#endif
}

PEN_INLINE bool any_set(vu16 x) {
#if PEN_VEC_BYTES > 32
    return _mm512_test_epi32_mask((__m512i)x, (__m512i)x);
#elif defined(PEN_X86)
    return !_mm256_testz_si256((__m256i)x, (__m256i)x);
#else
    return ((vu64)x)[0] | ((vu64)x)[1];
#endif
}

// The even or odd columns, in the high or low halves of 32-bit lanes.
PEN_INLINE vu32 high_lanes(vu16 x, bool odd) {
    return odd ? (vu32)((vu32)x & PEN_BF16_BITS) : (vu32)((vu32)x << 16);
}

PEN_INLINE vu32 low_lanes(vu16 x, bool odd) {
    return odd ? (vu32)((vu32)x >> 16) : (vu32)((vu32)x & UINT16_MAX);
}

// The low halves of `even` between the high halves of `odd`.
PEN_INLINE vu16 interleave(vu32 even, vu32 odd) {
#if PEN_VEC_BYTES == 32 && defined(PEN_X86)
    return (vu16)_mm256_blend_epi16((__m256i)even, (__m256i)odd, 0xAA);
#else
    return (vu16)((even & UINT16_MAX) | (odd & PEN_BF16_BITS));
#endif
}

PEN_INLINE vu32 widen_bytes(const uint8_t *from) {
#if PEN_VEC_BYTES > 32
    return (vu32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
#elif defined(PEN_X86)
    return (vu32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
#else
    typedef PEN_VECTOR(uint8_t, PEN_VEC_BYTES / 4) narrow;
    return __builtin_convertvector(*(const narrow *)from, vu32);
#endif
}

#if PEN_VEC_BYTES > 32
#include "emulator/tensix/two_rows.h"
#else
#include "emulator/tensix/one_row.h"
#endif

PEN_INLINE vu32 int_to_float(vu32 x) {
    return (vu32) __builtin_convertvector((vi32)x, vf32);
}

// The fields of bf16.
enum { SIGN16 = 0x8000, EXPONENT16 = 0x7F80, MANTISSA16 = 0x7F, EXPONENT16_SHIFT = 7, BIAS = 127 };

PEN_INLINE vu16 exponent16(vu16 x) {
    return (x & EXPONENT16) >> EXPONENT16_SHIFT;
}

#endif
