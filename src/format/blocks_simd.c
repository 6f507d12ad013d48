// Block floats: 16 values share an exponent, and each keeps a sign and 7, 3 or 1 bits of magnitude.
// Values are worked on as one byte each, whatever the format; the narrower ones are squeezed together afterwards.
#include <limits.h>
#include <string.h>

#include "base/arith.h"
#include "format/lanes.h"
#include "format/routines.h"

enum { RUN_VECTORS = PEN_FACE / PEN_LANES32, BF16_RUN_VECTORS = PEN_FACE / PEN_LANES16 };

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

// What each run of a tile is packed with, indexed by row and run. Finding these in a pass of their own keeps both
// passes free of long chains of dependent instructions.
typedef struct {
    int32_t exponent[PEN_TILE][2];   // the largest, in its place in an fp32
    int32_t negligible[PEN_TILE][2]; // exponents up to this one give zero
    uint32_t rescale[PEN_TILE][2];   // to be added to a value's bits
} run_scales;

SPECIALIZED vu32 load_values(const uint8_t *run, size_t v, pen_format format) {
    return format == PEN_FP32 ? ((const vu32 *)run)[v] : load_high16(run + v * PEN_LANES16);
}

// Some lane of the result has the run's largest exponent.
SPECIALIZED vi32 exponents_of(const uint8_t *run, pen_format format) {
    vi32 largest = (vi32)load_values(run, 0, format) & FP32_EXPONENT;
    UNROLLED
    for (size_t v = 1; v < RUN_VECTORS; v++)
        largest = max32(largest, (vi32)load_values(run, v, format) & FP32_EXPONENT);
    return largest;
}

// Halves the lanes that `a` and `b` each need, and interleaves them.
static inline vi32 fold(vi32 a, vi32 b) {
    return max32((vi32)zip_low((vu8)a, (vu8)b, sizeof(int32_t)), (vi32)zip_high((vu8)a, (vu8)b, sizeof(int32_t)));
}

SPECIALIZED void find_scales(run_scales *scales, pen_rows from, pen_format format) {
    for (size_t row = 0; row < PEN_TILE; row += 2) {
        vi32 left =
            fold(exponents_of(pen_run(&from, row, 0), format), exponents_of(pen_run(&from, row + 1, 0), format));
        vi32 right =
            fold(exponents_of(pen_run(&from, row, 1), format), exponents_of(pen_run(&from, row + 1, 1), format));
        vi32 four = fold(left, right);
        four = max32(four, (vi32)swap_pieces((vu8)four));
        memcpy((uint8_t *)scales->exponent + row * sizeof scales->exponent[0], &four, sizeof(bytes16));
    }
    for (size_t v = 0; v < PEN_TILE_EXPONENTS / PEN_LANES32; v++) {
        vi32 exponent = ((const vi32 *)scales->exponent)[v];
        // Denormals count as zero, and so do values so far down that rescaling could wrap their exponent.
        ((vi32 *)scales->negligible)[v] = max32(exponent - CHAR_BIT * FP32_EXPONENT_ONE, (vi32){0});
        // The largest value goes to [2^23, 2^24), so that truncating drops just the bits that a shift would.
        ((vu32 *)scales->rescale)[v] = (FP32_BIAS + FP32_MANTISSA_BITS) * FP32_EXPONENT_ONE - (vu32)exponent;
    }
}

// Signed multiples of the last bit of `grid`: adding to that number rounds to nearest even.
SPECIALIZED vi32 round_values(vu32 values, int32_t negligible, uint32_t rescale, vf32 grid, pen_format format) {
    vf32 scaled = (vf32)((values + rescale) & (vu32)(((vi32)values & FP32_EXPONENT) > negligible));
    if (format == PEN_FP32) // a bf16 has no bits that far down
        scaled = __builtin_convertvector(__builtin_convertvector(scaled, vi32), vf32);
    return (vi32)(scaled + grid) - (vi32)grid;
}

// From signed magnitudes, which may have been rounded up past the largest.
static inline vu8 codes_of(vi8 whole, vu8 sign) {
    return min8(abs8(whole), sign - 1) | ((vu8)(whole < 0) & sign);
}

// The exponents of a tile, and its values as codes of one byte.
SPECIALIZED void pack_bytes(uint8_t *exponents, uint8_t *codes, pen_tiling tiling, pen_rows from, pen_format format) {
    const unsigned magnitude_bits = pen_formats[tiling.format].bits - 1;
    const vf32 grid = (vf32){0} + (float)(3ull << (2 * FP32_MANTISSA_BITS - magnitude_bits));
    const vu8 sign = (vu8){0} + (uint8_t)(1 << magnitude_bits);
    const pen_tile_steps steps = pen_steps_of(tiling.order);
    run_scales scales;
    find_scales(&scales, from, format);
    for (size_t row = 0; row < PEN_TILE; row++) {
        const size_t start = pen_row_start(steps, row);
        pen_prefetch_row(&from, row, format == PEN_FP32 ? sizeof(float) : sizeof(uint16_t));
        vi32 rounded[2 * RUN_VECTORS];
        UNROLLED
        for (size_t v = 0; v < 2 * RUN_VECTORS; v++) {
            size_t run = v / RUN_VECTORS;
            rounded[v] = round_values(load_values(pen_run(&from, row, run), v % RUN_VECTORS, format),
                                      scales.negligible[row][run], scales.rescale[row][run], grid, format);
        }
        UNROLLED
        for (size_t run = 0; run < 2; run += PIECES)
            store_pieces(codes + start + run * (size_t)steps.right, steps.right,
                         codes_of(saturate8(rounded + run * RUN_VECTORS), sign));
        exponents[start / PEN_FACE] = (uint8_t)(scales.exponent[row][0] >> FP32_MANTISSA_BITS);
        exponents[(start + (size_t)steps.right) / PEN_FACE] = (uint8_t)(scales.exponent[row][1] >> FP32_MANTISSA_BITS);
    }
}

// A faster way for bf16, whose values have no bits to drop before they are rounded. Each run has a grid of its own, so
// one addition does all the work, and exponents are compared in 16-bit lanes.

static inline vi16 fold_halves(vi16 a, vi16 b) {
    return max16((vi16)zip_low((vu8)a, (vu8)b, sizeof(int16_t)), (vi16)zip_high((vu8)a, (vu8)b, sizeof(int16_t)));
}

static inline vi16 bf16_exponents_of(const pen_rows *from, size_t row, size_t run) {
    const vi16 *values = (const vi16 *)pen_run(from, row, run);
    vi16 largest = values[0] & BF16_EXPONENT;
    UNROLLED
    for (size_t v = 1; v < BF16_RUN_VECTORS; v++)
        largest = max16(largest, values[v] & BF16_EXPONENT);
    return largest;
}

// One run of each of 4 rows, so that folding two such gives them in order.
static inline vi16 fold_four_rows(const pen_rows *from, size_t row, size_t run) {
    return fold_halves(fold_halves(bf16_exponents_of(from, row, run), bf16_exponents_of(from, row + 2, run)),
                       fold_halves(bf16_exponents_of(from, row + 1, run), bf16_exponents_of(from, row + 3, run)));
}

typedef struct {
    uint8_t exponent[PEN_TILE][2];
    float grid[PEN_TILE][2];
} run_grids;

// False if a run is so large that its grid would overflow, or so small that denormals would not round to zero.
static inline bool find_grids(run_grids *grids, pen_rows from, int magnitude_bits) {
    enum { ROWS = 4, LEAST_EXPONENT = CHAR_BIT * BF16_EXPONENT_ONE };
    const int16_t raise = (int16_t)((FP32_MANTISSA_BITS + 1 - magnitude_bits) * BF16_EXPONENT_ONE);
    vi16 exponents[PEN_TILE_EXPONENTS / PEN_LANES16], bounded[PEN_COUNT(exponents)], unfit = {0};
    for (size_t row = 0; row < PEN_TILE; row += ROWS) {
        vi16 eight = fold_halves(fold_four_rows(&from, row, 0), fold_four_rows(&from, row, 1));
        eight = max16(eight, (vi16)swap_pieces((vu8)eight));
        memcpy((bytes16 *)exponents + row / ROWS, &eight, sizeof(bytes16));
    }
    for (size_t v = 0; v < PEN_COUNT(exponents); v++) {
        unfit |=
            (exponents[v] >= (int16_t)(BF16_EXPONENT - raise)) | ((exponents[v] > 0) & (exponents[v] < LEAST_EXPONENT));
        bounded[v] =
            (vi16)((vu16)max16(exponents[v], (vi16){0} + LEAST_EXPONENT) + (uint16_t)(raise + BF16_EXPONENT_ONE / 2));
    }
    for (size_t v = 0; v < PEN_COUNT(exponents); v += 2)
        ((vu8 *)grids->exponent)[v / 2] =
            narrow8((vu16)exponents[v] >> BF16_MANTISSA_BITS, (vu16)exponents[v + 1] >> BF16_MANTISSA_BITS);
    for (size_t v = 0; v < PEN_TILE_EXPONENTS / PEN_LANES32; v++)
        ((vu32 *)grids->grid)[v] = load_high16((const uint8_t *)bounded + v * PEN_LANES16);
    return !any_set((vu32)unfit);
}

// The sum's low bits are the value in units of the grid's last bit.
static inline vi16 round_halves(vu32 pairs, float grid) {
    return join_low16((vu32)((vf32)(pairs << BF16_SHIFT) + grid), (vu32)((vf32)(pairs & ~(uint32_t)UINT16_MAX) + grid));
}

// As pack_bytes, but it may return false, with nothing written.
SPECIALIZED bool pack_usual_bf16(uint8_t *exponents, uint8_t *codes, pen_tiling tiling, pen_rows from) {
    const int magnitude_bits = pen_formats[tiling.format].bits - 1;
    const vu8 sign = (vu8){0} + (uint8_t)(1 << magnitude_bits);
    const pen_tile_steps steps = pen_steps_of(tiling.order);
    run_grids grids;
    if (!find_grids(&grids, from, magnitude_bits))
        return false;
    for (size_t row = 0; row < PEN_TILE; row++) {
        const size_t start = pen_row_start(steps, row);
        pen_prefetch_row(&from, row, sizeof(uint16_t));
        vi16 rounded[2 * BF16_RUN_VECTORS];
        UNROLLED
        for (size_t v = 0; v < PEN_COUNT(rounded); v++) {
            size_t run = v / BF16_RUN_VECTORS;
            rounded[v] =
                round_halves(((const vu32 *)pen_run(&from, row, run))[v % BF16_RUN_VECTORS], grids.grid[row][run]);
        }
        UNROLLED
        for (size_t v = 0; v < BF16_RUN_VECTORS; v++)
            store_pieces(codes + start + v * (size_t)steps.right, steps.right,
                         codes_of(saturate_halves(rounded[2 * v], rounded[2 * v + 1]), sign));
        exponents[start / PEN_FACE] = grids.exponent[row][0];
        exponents[(start + (size_t)steps.right) / PEN_FACE] = grids.exponent[row][1];
    }
    return true;
}

SPECIALIZED void pack(uint8_t *tile, pen_tiling tiling, const pen_rows *from, pen_format format) {
    _Alignas(PEN_CACHE_LINE) uint8_t bytes[PEN_TILE_VALUES];
    uint8_t *values = tile + PEN_TILE_EXPONENTS, *codes = tiling.format == PEN_BFP8 ? values : bytes;
    if (from->ahead) // a later tile, whose stores would otherwise wait for its lines
        pen_prefetch((uintptr_t)tile, 2, pen_tile_bytes(tiling.format));
    if (format != PEN_BF16 || !pack_usual_bf16(tile, codes, tiling, *from))
        pack_bytes(tile, codes, tiling, *from, format);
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
enum { POINT = 6 };

static inline int16_t largest_negligible(uint8_t exponent) {
    return (int16_t)(((2 << POINT) - 1) >> (exponent > POINT ? POINT + 1 : exponent));
}

static inline void unpack_run(uint8_t *to, const uint8_t *codes, uint8_t exponent) {
    const uint32_t rescale = (uint32_t)(exponent - FP32_BIAS - POINT) * FP32_EXPONENT_ONE;
    const int32_t negligible = largest_negligible(exponent);
    UNROLLED
    for (size_t v = 0; v < RUN_VECTORS; v++) {
        vi32 code = (vi32)load_widened8(codes + v * PEN_LANES32), magnitude = code & INT8_MAX;
        vu32 bits = ((vu32) __builtin_convertvector(magnitude, vf32) + rescale) & (vu32)(magnitude > negligible);
        ((vu32 *)to)[v] = bits | (vu32)((code & ~FP32_MAGNITUDE) | ((code == INT8_MIN) & FP32_EXPONENT));
    }
}

// The same in 16-bit lanes, since bf16 holds every value. Under the largest exponent, some are NaNs, and made quiet.
static inline void unpack_bf16_run(uint8_t *to, const uint8_t *codes, uint8_t exponent) {
    const uint16_t rescale = (uint16_t)((exponent - FP32_BIAS - POINT) * BF16_EXPONENT_ONE), sign = 1u << 15;
    UNROLLED
    for (size_t v = 0; v < BF16_RUN_VECTORS; v++) {
        vu16 code = load_bytes_as16(codes + v * PEN_LANES16), magnitude = code & INT8_MAX;
        vu32 even = (vu32) __builtin_convertvector((vi32)magnitude & UINT16_MAX, vf32);
        vu32 odd = (vu32) __builtin_convertvector((vi32)magnitude >> BF16_SHIFT, vf32);
        vu16 bits =
            ((vu16)(even >> BF16_SHIFT | odd) + rescale) & (vu16)((vi16)magnitude > largest_negligible(exponent));
        if (exponent == UINT8_MAX)
            bits |= (vu16)((vi16)bits > BF16_EXPONENT) & (FP32_QUIET >> BF16_SHIFT);
        code <<= CHAR_BIT;
        ((vu16 *)to)[v] = bits | (code & sign) | ((vu16)(code == sign) & BF16_EXPONENT);
    }
}

SPECIALIZED void unpack(const pen_rows *to, const uint8_t *tile, pen_tiling tiling, pen_format format) {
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
        UNROLLED
        for (size_t run = 0; run < 2; run++) {
            size_t start = pen_row_start(steps, row) + run * (size_t)steps.right;
            if (format == PEN_FP32)
                unpack_run(pen_run(&out, row, run), codes + start, tile[start / PEN_FACE]);
            else
                unpack_bf16_run(pen_run(&out, row, run), codes + start, tile[start / PEN_FACE]);
        }
    }
}

static void unpack_fp32(const pen_rows *to, const uint8_t *tile, pen_tiling tiling) {
    unpack(to, tile, tiling, PEN_FP32);
}

static void unpack_bf16(const pen_rows *to, const uint8_t *tile, pen_tiling tiling) {
    unpack(to, tile, tiling, PEN_BF16);
}

const pen_block_routines PEN_SIMD_NAME(pen_blocks) = {
    .pack_fp32 = pack_fp32,
    .pack_bf16 = pack_bf16,
    .unpack_fp32 = unpack_fp32,
    .unpack_bf16 = unpack_bf16,
};
