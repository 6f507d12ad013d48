// Moving values between lanes of different widths, for this folder's *_simd.c. Each operation has an AVX2 form, and
// a portable one on 16 bytes.
#ifndef PEN_FORMAT_LANES_H
#define PEN_FORMAT_LANES_H

// AVX-512 hosts keep to 32 bytes here: memory sets the pace, and a face row of bf16 is no wider.
#if PEN_VEC_BYTES > 32
#undef PEN_VEC_BYTES
#define PEN_VEC_BYTES 32
#endif

#include <stdbool.h>
#include <stddef.h>

#include "base/vector.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

// For bodies that take a format or a width as a constant argument, and the short loops in them.
#define SPECIALIZED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

typedef PEN_VECTOR(uint8_t, 16) bytes16;

static inline bytes16 first_piece(vu8 a) {
    return __builtin_shufflevector(a, a, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

#if PEN_VEC_BYTES == 32

static inline vi32 max32(vi32 a, vi32 b) {
    return (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

static inline vu8 min8(vu8 a, vu8 b) {
    return (vu8)_mm256_min_epu8((__m256i)a, (__m256i)b);
}

static inline vu8 abs8(vi8 a) {
    return (vu8)_mm256_abs_epi8((__m256i)a);
}

static inline vi16 max16(vi16 a, vi16 b) {
    return (vi16)_mm256_max_epi16((__m256i)a, (__m256i)b);
}

static inline vu8 swap_pieces(vu8 a) {
    return (vu8)_mm256_permute2x128_si256((__m256i)a, (__m256i)a, 1);
}

static inline vi16 join_low16(vu32 even, vu32 odd) {
    enum { ODD_LANES = 0xaa };
    return (vi16)_mm256_blend_epi16((__m256i)even, (__m256i)(odd << 16), ODD_LANES);
}

static inline vi8 saturate_halves(vi16 a, vi16 b) {
    return (vi8)_mm256_permute4x64_epi64(_mm256_packs_epi16((__m256i)a, (__m256i)b), _MM_SHUFFLE(3, 1, 2, 0));
}

static inline int any_set(vu32 a) {
    return !_mm256_testz_si256((__m256i)a, (__m256i)a);
}

static inline vu32 load_widened8(const uint8_t *from) {
    return (vu32)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

static inline vu32 load_high16(const uint8_t *from) {
    const vu32 sources = {0x01008080, 0x03028080, 0x05048080, 0x07068080,
                          0x09088080, 0x0b0a8080, 0x0d0c8080, 0x0f0e8080};
    return (vu32)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i) * (const bytes16 *)from), (__m256i)sources);
}

static inline vi16 narrow16(vi32 a, vi32 b) {
    return (vi16)_mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), _MM_SHUFFLE(3, 1, 2, 0));
}

static inline vi8 saturate8(const vi32 v[4]) {
    __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]),
                                       _mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]));
    return (vi8)_mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

static inline vu8 narrow8(vu16 a, vu16 b) {
    return (vu8)_mm256_permute4x64_epi64(_mm256_packus_epi16((__m256i)a, (__m256i)b), _MM_SHUFFLE(3, 1, 2, 0));
}

static inline vu16 load_bytes_as16(const uint8_t *from) {
    return (vu16)_mm256_cvtepu8_epi16((__m128i) * (const bytes16 *)from);
}

static inline vu8 load_pieces(const uint8_t *from, ptrdiff_t apart) {
    return (vu8)_mm256_loadu2_m128i((const __m128i *)(from + apart), (const __m128i *)from);
}

static inline void store_pieces(uint8_t *to, ptrdiff_t apart, vu8 a) {
    _mm256_storeu2_m128i((__m128i *)(to + apart), (__m128i *)to, (__m256i)a);
}

#define ZIP(half, a, b, bytes)                                                 \
    ((bytes) == 1   ? (vu8)_mm256_unpack##half##_epi8((__m256i)a, (__m256i)b)  \
     : (bytes) == 2 ? (vu8)_mm256_unpack##half##_epi16((__m256i)a, (__m256i)b) \
                    : (vu8)_mm256_unpack##half##_epi32((__m256i)a, (__m256i)b))

SPECIALIZED vu8 zip_low(vu8 a, vu8 b, size_t bytes) {
    return ZIP(lo, a, b, bytes);
}

SPECIALIZED vu8 zip_high(vu8 a, vu8 b, size_t bytes) {
    return ZIP(hi, a, b, bytes);
}

#else

static inline vi32 max32(vi32 a, vi32 b) {
    return (vi32)pen_select32(a > b, (vu32)a, (vu32)b);
}

static inline vu8 min8(vu8 a, vu8 b) {
    return b ^ ((a ^ b) & (vu8)(a < b));
}

static inline vu8 abs8(vi8 a) {
    vu8 negative = (vu8)(a < 0);
    return ((vu8)a ^ negative) - negative;
}

static inline vi16 max16(vi16 a, vi16 b) {
    return b ^ ((a ^ b) & (a > b));
}

// The 16-byte pieces in the opposite order.
static inline vu8 swap_pieces(vu8 a) {
    return a;
}

// The low halves of the lanes of `even` and `odd`, in turn.
static inline vi16 join_low16(vu32 even, vu32 odd) {
    return (vi16)((even & UINT16_MAX) | odd << 16);
}

static inline int any_set(vu32 a) {
    return (((vu64)a)[0] | ((vu64)a)[1]) != 0;
}

// Within each 16 bytes, the lower or upper elements of `a` and `b` in turn.
SPECIALIZED vu8 zip_low(vu8 a, vu8 b, size_t bytes) {
    if (bytes == 1)
        return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    if (bytes == 2)
        return (vu8)__builtin_shufflevector((vu16)a, (vu16)b, 0, 8, 1, 9, 2, 10, 3, 11);
    return (vu8)__builtin_shufflevector((vu32)a, (vu32)b, 0, 4, 1, 5);
}

SPECIALIZED vu8 zip_high(vu8 a, vu8 b, size_t bytes) {
    if (bytes == 1)
        return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    if (bytes == 2)
        return (vu8)__builtin_shufflevector((vu16)a, (vu16)b, 4, 12, 5, 13, 6, 14, 7, 15);
    return (vu8)__builtin_shufflevector((vu32)a, (vu32)b, 2, 6, 3, 7);
}

static inline vu8 load_start(const uint8_t *from, size_t bytes) {
    uint64_t start = 0;
    __builtin_memcpy(&start, from, bytes);
    return (vu8)(vu64){start};
}

// Bytes, sign-extended to 32 bits.
static inline vu32 load_widened8(const uint8_t *from) {
    vu8 a = load_start(from, PEN_LANES32);
    a = zip_low(a, a, 1);
    return (vu32)((vi32)zip_low(a, a, 2) >> 24);
}

// 16-bit elements, in the high halves of 32-bit lanes.
static inline vu32 load_high16(const uint8_t *from) {
    return (vu32)zip_low((vu8){0}, load_start(from, PEN_LANES32 * sizeof(uint16_t)), 2);
}

// Bytes, zero-extended to 16 bits.
static inline vu16 load_bytes_as16(const uint8_t *from) {
    return (vu16)zip_low(load_start(from, PEN_LANES16), (vu8){0}, 1);
}

// The lanes of `a`, then of `b`, which fit 16 signed bits.
static inline vi16 narrow16(vi32 a, vi32 b) {
    return __builtin_shufflevector((vi16)a, (vi16)b, 0, 2, 4, 6, 8, 10, 12, 14);
}

// The lanes of `a`, then of `b`, which fit 8 unsigned bits.
static inline vu8 narrow8(vu16 a, vu16 b) {
    return __builtin_shufflevector((vu8)a, (vu8)b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

// The lanes of two vectors, or of four, which lie in -128 to 128; 128 becomes 127.
static inline vi8 saturate_halves(vi16 a, vi16 b) {
    return (vi8)narrow8((vu16)(a + (a > INT8_MAX)), (vu16)(b + (b > INT8_MAX)));
}

static inline vi8 saturate8(const vi32 v[4]) {
    return saturate_halves(narrow16(v[0], v[1]), narrow16(v[2], v[3]));
}

// A vector as pieces of 16 bytes, `apart` bytes from each other.
static inline vu8 load_pieces(const uint8_t *from, ptrdiff_t apart) {
    (void)apart;
    return *(const vu8 *)from;
}

static inline void store_pieces(uint8_t *to, ptrdiff_t apart, vu8 a) {
    (void)apart;
    *(vu8 *)to = a;
}

#endif

// With `stream`, `to` is a multiple of 16, and the bytes go around the caches where the host can do that.
SPECIALIZED void store_piece(uint8_t *to, bytes16 a, bool stream) {
#ifdef __SSE2__
    if (stream) {
        _mm_stream_si128((__m128i *)to, (__m128i)a);
        return;
    }
#endif
    (void)stream;
    *(bytes16 *)to = a;
}

// Vector `v` of a run.
SPECIALIZED void store_vector(uint8_t *run, size_t v, vu8 a, bool stream) {
    uint8_t *to = run + v * PEN_VEC_BYTES;
    if (!stream) {
        *(vu8 *)to = a;
        return;
    }
    store_piece(to, first_piece(a), true);
#if PEN_VEC_BYTES == 32
    store_piece(to + sizeof(bytes16), (bytes16)_mm256_extracti128_si256((__m256i)a, 1), true);
#endif
}

enum {
    PIECES = PEN_VEC_BYTES / sizeof(bytes16),
    FP32_MANTISSA_BITS = 23,
    FP32_BIAS = 127,
    FP32_EXPONENT_ONE = 1 << FP32_MANTISSA_BITS,
    FP32_EXPONENT = 0x7f800000,
    FP32_MAGNITUDE = 0x7fffffff,
    FP32_QUIET = FP32_EXPONENT_ONE >> 1,
    BF16_SHIFT = 16,
    BF16_MANTISSA_BITS = FP32_MANTISSA_BITS - BF16_SHIFT,
    BF16_EXPONENT_ONE = 1 << BF16_MANTISSA_BITS,
    BF16_EXPONENT = FP32_EXPONENT >> BF16_SHIFT,
};

#endif
