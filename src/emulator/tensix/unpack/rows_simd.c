// The unpackers' common conversions, a row at a time. pen_unpack_datum is their definition.
#include "emulator/tensix/row_lanes.h"
#include "emulator/tensix/unpack/unpack.h"

// The range of the non-zero magnitudes seen so far, which tells whether any is awkward.
typedef struct {
    vu16 largest, smallest_less_one;
} range;

PEN_INLINE range empty_range(void) {
    return (range){{0}, splat16(UINT16_MAX)};
}

PEN_INLINE void include(range *seen, vu16 datums) {
    vu16 magnitude = datums & (EXPONENT16 | MANTISSA16);
    seen->largest = max16(seen->largest, magnitude);
    seen->smallest_less_one = min16(seen->smallest_less_one, magnitude - 1);
}

PEN_INLINE pen_rows_outcome judge(range seen) {
    vu16 too_large = subtract_to_zero16(seen.largest, splat16((PEN_AWKWARD_EXPONENT << EXPONENT16_SHIFT) - 1));
    vu16 denormal = subtract_to_zero16(splat16(MANTISSA16), seen.smallest_less_one);
    return any_set(too_large | denormal) ? PEN_ROWS_AWKWARD : PEN_ROWS_ORDINARY;
}

static pen_rows_outcome bf16(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                             pen_row16 *low) {
    (void)exponents, (void)low;
    range seen = empty_range();
#pragma GCC unroll 4
    for (size_t i = 0; i < rows * sizeof *high / sizeof(vu16); i++) {
        __builtin_prefetch(in + i * sizeof(vu16) + rows * sizeof *high);
        vu16 datums = ((const vu16 *)in)[i];
        ((vu16 *)high)[i] = datums;
        include(&seen, datums);
    }
    return judge(seen);
}

#if PEN_VEC_BYTES == 32
#define EVERY_OTHER(a, b, n) __builtin_shufflevector(a, b, n, n + 2, n + 4, n + 6, n + 8, n + 10, n + 12, n + 14)
#else
#define EVERY_OTHER(a, b, n) __builtin_shufflevector(a, b, n, n + 2, n + 4, n + 6)
#endif

PEN_INLINE pen_rows_outcome from_fp32(const uint8_t *in, unsigned rows, pen_row16 *high, pen_row16 *low, bool to_tf32) {
    range seen = empty_range();
    for (size_t i = 0; i < rows * sizeof *high / sizeof(vu16); i++) {
        vu32 first = ((const vu32 *)in)[2 * i], second = ((const vu32 *)in)[2 * i + 1];
        vu32 even = EVERY_OTHER(first, second, 0), odd = EVERY_OTHER(first, second, 1);
        vu16 top = interleave(even >> 16, odd), rest = interleave(even, odd << 16) & (uint16_t)PEN_DATUM_BITS;
        if (to_tf32)
            ((vu16 *)low)[i] = rest;
        else
            top &= zero_unless16(splat16(UINT16_MAX), top & EXPONENT16) | SIGN16;
        ((vu16 *)high)[i] = top;
        include(&seen, top | min16(rest, splat16(to_tf32)));
    }
    return judge(seen);
}

static pen_rows_outcome fp32_to_bf16(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                                     pen_row16 *low) {
    (void)exponents;
    return from_fp32(in, rows, high, low, false);
}

static pen_rows_outcome fp32_to_tf32(const uint8_t *in, const uint8_t *exponents, unsigned rows, pen_row16 *high,
                                     pen_row16 *low) {
    (void)exponents;
    return from_fp32(in, rows, high, low, true);
}

static void to_dest32(const uint8_t *in, unsigned rows, uint32_t *out) {
    for (const vu32 *from = (const vu32 *)in; rows--; out += PEN_ROW_DATUMS) {
        FOR_EACH_SLICE(column) {
            vu32 first = *from++, second = *from++;
            *(vu32 *)&out[pen_dest_slot32(column)] = EVERY_OTHER(first, second, 0);
            *(vu32 *)&out[pen_dest_slot32(column + 1)] = EVERY_OTHER(first, second, 1);
        }
    }
}

typedef PEN_VECTOR(uint16_t, 16) half_row;

// Three perfect shuffles transpose 8 by 8.
PEN_INLINE void transpose_quarter(half_row rows[8]) {
#pragma GCC unroll 3
    for (unsigned pass = 0; pass < 3; pass++) {
        half_row mixed[8];
#pragma GCC unroll 4
        for (unsigned i = 0; i < 4; i++) {
            mixed[2 * i] = __builtin_shufflevector(rows[i], rows[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
            mixed[2 * i + 1] = __builtin_shufflevector(rows[i], rows[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
        }
        memcpy(rows, mixed, sizeof mixed);
    }
}

static void transpose(pen_row16 face[PEN_FACE_ROWS]) {
    pen_row16 before[PEN_FACE_ROWS];
    memcpy(before, face, sizeof before);
    for (unsigned quarter = 0; quarter < 4; quarter++) {
        unsigned top = quarter / 2 * 8, left = quarter % 2 * 8;
        half_row rows[8];
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++)
            rows[i] = *(const half_row *)&before[top + i][left];
        transpose_quarter(rows);
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++)
            *(half_row *)&face[left + i][top] = rows[i];
    }
}

const pen_unpack_routines PEN_SIMD_NAME(pen_unpack) = {
    .bf16 = bf16,
    .fp32_to_bf16 = fp32_to_bf16,
    .fp32_to_tf32 = fp32_to_tf32,
    .to_dest32 = to_dest32,
    .transpose = transpose,
};
