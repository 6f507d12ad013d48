// Block floats: 16 values share an exponent, and each keeps a sign and 7, 3 or 1 bits of magnitude.
// Values are worked on as one byte each, whatever the format; the narrower ones are squeezed together afterwards.
#include <limits.h>

#include "format/lanes.h"
#include "format/routines.h"

enum { RUN_VECTORS = PEN_FACE / PEN_LANES32, HALF_TILE = PEN_TILE_VALUES / 2 };

// Pairs of codes of `bits` bits into one byte each, the first in the low bits. Works in place.
SPECIALIZED void squeeze(uint8_t *to, const uint8_t *from, size_t to_bytes, int bits) {
    for (size_t v = 0; v < to_bytes / PEN_VEC_BYTES; v++) {
        vu16 a = ((const vu16 *)from)[2 * v], b = ((const vu16 *)from)[2 * v + 1];
        ((vu8 *)to)[v] = narrow8((a | a >> (CHAR_BIT - bits)) & UINT8_MAX, (b | b >> (CHAR_BIT - bits)) & UINT8_MAX);
    }
}

// The reverse, but each code goes to the top of its byte, where it is a BFP8 code of the same value. A byte of `from`
// has two codes at its top when `bits` is 2, and is full when it is 4.
SPECIALIZED void spread(uint8_t *to, const uint8_t *from, size_t from_bytes, int bits) {
    const uint16_t top = (uint8_t)(UINT8_MAX << (CHAR_BIT - bits));
    for (size_t v = 0; v < from_bytes / PEN_LANES16; v++) {
        vu16 pairs = load_bytes_as16(from + v * PEN_LANES16);
        ((vu16 *)to)[v] = (pairs << bits & top) | (pairs & top) << CHAR_BIT;
    }
}

// Rounds a run to signed multiples of its grid, up to 2^magnitude_bits, and returns its exponent.
SPECIALIZED uint8_t round_run(vi32 rounded[RUN_VECTORS], const uint8_t *run, pen_format format, int magnitude_bits) {
    vu32 values[RUN_VECTORS];
    vi32 exponents[RUN_VECTORS], shared = {0};
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++) {
        values[v] = format == PEN_FP32 ? ((const vu32 *)run)[v] : load_widened16(run + v * PEN_LANES16) << BF16_SHIFT;
        exponents[v] = (vi32)values[v] & FP32_EXPONENT;
        shared = v ? max32(shared, exponents[v]) : exponents[v];
    }
    shared = max_across(shared);

    // Denormals count as zero, and so do values so far down that rescaling could wrap their exponent.
    vi32 negligible = max32(shared - CHAR_BIT * FP32_EXPONENT_ONE, (vi32){0});
    // The largest value is rescaled to [2^23, 2^24), so that truncating drops just the bits that a shift would.
    vu32 rescale = (FP32_BIAS + FP32_MANTISSA_BITS) * FP32_EXPONENT_ONE - (vu32)shared;
    // The last bit of this number is the grid, so adding to it rounds to nearest even.
    vf32 grid = (vf32){0} + (float)(3ull << (2 * FP32_MANTISSA_BITS - magnitude_bits));
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++) {
        vf32 scaled = (vf32)((values[v] + rescale) & (vu32)(exponents[v] > negligible));
        if (format == PEN_FP32) // a bf16 has no bits that far down
            scaled = __builtin_convertvector(__builtin_convertvector(scaled, vi32), vf32);
        rounded[v] = (vi32)(scaled + grid) - (vi32)grid;
    }
    return (uint8_t)(shared[0] >> FP32_MANTISSA_BITS);
}

// Half a tile, as 32 exponents and 512 codes of one byte.
SPECIALIZED void pack_half(uint8_t *exponents, uint8_t *codes, pen_tile_steps steps, pen_rows from, pen_format format,
                           int magnitude_bits) {
    const vu8 sign = (vu8){0} + (uint8_t)(1 << magnitude_bits);
    const size_t down = (size_t)steps.down / PEN_FACE, right = (size_t)steps.right / PEN_FACE;
    for (size_t row = 0; row < PEN_FACE; row++) {
        UNROLLED
        for (size_t first = 0; first < 2; first += PIECES) {
            vi32 rounded[PIECES * RUN_VECTORS];
            size_t place = row * down + first * right;
            UNROLLED
            for (size_t i = 0; i < PIECES; i++)
                exponents[place + i * right] =
                    round_run(rounded + i * RUN_VECTORS, pen_run(&from, row, first + i), format, magnitude_bits);
            vi8 whole = saturate8(rounded);
            store_pieces(codes + place * PEN_FACE, steps.right,
                         min8(abs8(whole), sign - 1) | ((vu8)(whole < 0) & sign));
        }
    }
}

SPECIALIZED void pack(uint8_t *tile, pen_tiling tiling, const pen_rows *from, pen_format format) {
    _Alignas(PEN_CACHE_LINE) uint8_t bytes[PEN_TILE_VALUES];
    uint8_t *values = tile + PEN_TILE_EXPONENTS, *codes = tiling.format == PEN_BFP8 ? values : bytes;
    for (size_t half = 0; half < 2; half++)
        pack_half(tile + half * (PEN_TILE_EXPONENTS / 2), codes + half * HALF_TILE, pen_steps_of(tiling.order),
                  pen_rows_from(*from, half * PEN_FACE), format, (int)pen_formats[tiling.format].bits - 1);
    if (tiling.format == PEN_BFP2) {
        squeeze(bytes, bytes, PEN_TILE_VALUES / 2, 2);
        squeeze(values, bytes, PEN_TILE_VALUES / 4, 4);
    } else if (tiling.format == PEN_BFP4) {
        squeeze(values, bytes, PEN_TILE_VALUES / 2, 4);
    }
}

static void pack_fp32(uint8_t *tile, pen_tiling tiling, const pen_rows *from) {
    pack(tile, tiling, from, PEN_FP32);
}

static void pack_bf16(uint8_t *tile, pen_tiling tiling, const pen_rows *from) {
    pack(tile, tiling, from, PEN_BF16);
}

// A code means magnitude / 64 * 2^(exponent - 127), and the sign alone means -Inf (ISA: FloatBitPatterns). What falls
// below fp32's normal numbers becomes zero, where the chip's unpacker lets the exponent wrap.
static inline void unpack_run(uint8_t *to, const uint8_t *codes, uint8_t exponent) {
    enum { POINT = 6 };
    const uint32_t rescale = (uint32_t)(exponent - FP32_BIAS - POINT) * FP32_EXPONENT_ONE;
    const int32_t negligible = ((2 << POINT) - 1) >> (exponent > POINT ? POINT + 1 : exponent);
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++) {
        vi32 code = (vi32)load_widened8(codes + v * PEN_LANES32), magnitude = code & INT8_MAX;
        vu32 bits = ((vu32) __builtin_convertvector(magnitude, vf32) + rescale) & (vu32)(magnitude > negligible);
        ((vu32 *)to)[v] = bits | (vu32)((code & ~FP32_MAGNITUDE) | ((code == INT8_MIN) & FP32_EXPONENT));
    }
}

static void unpack_fp32(const pen_rows *to, const uint8_t *tile, pen_tiling tiling) {
    _Alignas(PEN_CACHE_LINE) uint8_t pairs[PEN_TILE_VALUES / 2], bytes[PEN_TILE_VALUES];
    const uint8_t *values = tile + PEN_TILE_EXPONENTS, *codes = tiling.format == PEN_BFP8 ? values : bytes;
    if (tiling.format == PEN_BFP2) {
        spread(pairs, values, PEN_TILE_VALUES / 4, 4);
        spread(bytes, pairs, PEN_TILE_VALUES / 2, 2);
    } else if (tiling.format == PEN_BFP4) {
        spread(bytes, values, PEN_TILE_VALUES / 2, 4);
    }
    const pen_rows out = *to;
    const pen_tile_steps steps = pen_steps_of(tiling.order);
    for (size_t row = 0; row < PEN_TILE; row++) {
        size_t left = row / PEN_FACE * HALF_TILE + row % PEN_FACE * (size_t)steps.down;
        size_t right = left + (size_t)steps.right;
        unpack_run(pen_run(&out, row, 0), codes + left, tile[left / PEN_FACE]);
        unpack_run(pen_run(&out, row, 1), codes + right, tile[right / PEN_FACE]);
    }
}

const pen_block_routines PEN_SIMD_NAME(pen_blocks) = {
    .pack_fp32 = pack_fp32,
    .pack_bf16 = pack_bf16,
    .unpack_fp32 = unpack_fp32,
};
