// The packer's conversion of whole rows. One body serves every recipe, and is built again with each common one as
// constants.
//
// A row is held as its 8 even columns and its 8 odd ones. That is how Dest stores 32-bit rows, and it splits and joins
// 16-bit datums with no shuffle. So no vector is wider than 8 lanes.
#if PEN_VEC_BYTES > 32
#undef PEN_VEC_BYTES
#define PEN_VEC_BYTES 32
#endif

#include "emulator/tensix/pack/stages.h"

enum { PAIRS = PEN_ROW_DATUMS / 2, PARTS = PAIRS / PEN_LANES32 };

#define EACH_PART(i) _Pragma("GCC unroll 2") for (unsigned i = 0; i < PARTS; i++)

typedef struct {
    vu32 even[PARTS], odd[PARTS];
} row;

typedef PEN_VECTOR(uint16_t, PEN_VEC_BYTES / 2) narrowed;

#if PEN_VEC_BYTES == 32
#define LOW_INTERLEAVED 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_INTERLEAVED 4, 12, 5, 13, 6, 14, 7, 15
#define NEIGHBOURS_SWAPPED 1, 0, 3, 2, 5, 4, 7, 6
#define PAIRS_SWAPPED 2, 3, 0, 1, 6, 7, 4, 5
#else
#define LOW_INTERLEAVED 0, 4, 1, 5
#define HIGH_INTERLEAVED 2, 6, 3, 7
#define NEIGHBOURS_SWAPPED 1, 0, 3, 2
#define PAIRS_SWAPPED 2, 3, 0, 1
#endif

PEN_INLINE row load_16(const uint8_t *source) {
    row r;
    EACH_PART(i) {
        vu32 pairs = ((const vu32 *)source)[i];
        r.even[i] = pairs << 16;
        r.odd[i] = pairs & PEN_TOP_HALF;
    }
    return r;
}

PEN_INLINE row load_32(const uint8_t *source) {
    row r;
    EACH_PART(i) {
        r.even[i] = ((const vu32 *)source)[i];
        r.odd[i] = ((const vu32 *)source)[PARTS + i];
    }
    return r;
}

PEN_INLINE void store_32(row r, bool accumulate, uint8_t *data) {
    EACH_PART(i) {
        vu32 *target = (vu32 *)data + 2 * i;
        vu32 low = __builtin_shufflevector(r.even[i], r.odd[i], LOW_INTERLEAVED);
        vu32 high = __builtin_shufflevector(r.even[i], r.odd[i], HIGH_INTERLEAVED);
        target[0] = accumulate ? accumulate_fp32(target[0], low) : low;
        target[1] = accumulate ? accumulate_fp32(target[1], high) : high;
    }
}

PEN_INLINE vu32 accumulate_16(vu32 old, vu32 x, unsigned format) {
    x &= PEN_TOP_HALF;
    return format == PEN_DATA_BF16 ? accumulate_bf16(old, x) : accumulate_fp16(old, x);
}

PEN_INLINE void store_16(row r, pen_pack_recipe recipe, uint8_t *data) {
    if (recipe.accumulate) {
        row old = load_16(data);
        EACH_PART(i) {
            r.even[i] = accumulate_16(old.even[i], r.even[i], recipe.format);
            r.odd[i] = accumulate_16(old.odd[i], r.odd[i], recipe.format);
        }
    }
    vu32 *target = (vu32 *)data;
    EACH_PART(i) target[i] = r.even[i] >> 16 | (r.odd[i] & PEN_TOP_HALF);
}

// Closes the gaps between four values of `bits` bits, one in each 16.
PEN_INLINE uint64_t squeeze(uint64_t spread, unsigned bits) {
    uint64_t pairs = (spread | spread >> (16 - bits)) & ((1ULL << 2 * bits) - 1) * (1ULL << 32 | 1);
    return (uint32_t)(pairs | pairs >> (32 - 2 * bits));
}

// Datums of 8, 4 or 2 bits, from the low bits of their lanes.
PEN_INLINE void store_small(row r, unsigned bits, uint8_t *data) {
    union {
        narrowed part[PARTS];
        uint64_t quads[2];
    } pairs;
    EACH_PART(i) pairs.part[i] = __builtin_convertvector(r.even[i] | r.odd[i] << bits, narrowed);
    for (unsigned half = 0; half < 2; half++) {
        uint64_t packed = bits == 8 ? pairs.quads[half] : squeeze(pairs.quads[half], 2 * bits);
        memcpy(data + half * bits, &packed, bits);
    }
}

PEN_INLINE void store_8(row r, uint8_t *data) {
    EACH_PART(i) {
        r.even[i] >>= 24;
        r.odd[i] >>= 24;
    }
    store_small(r, 8, data);
}

// In every lane.
PEN_INLINE vu32 greatest_exponent(row r) {
    vu32 top = {0};
    EACH_PART(i) top = pen_max_u32(top, pen_max_u32(r.even[i] & PEN_F32_EXPONENT, r.odd[i] & PEN_F32_EXPONENT));
#if PEN_VEC_BYTES == 32
    top = pen_max_u32(top, __builtin_shufflevector(top, top, 4, 5, 6, 7, 0, 1, 2, 3));
#endif
    top = pen_max_u32(top, __builtin_shufflevector(top, top, PAIRS_SWAPPED));
    return pen_max_u32(top, __builtin_shufflevector(top, top, NEIGHBOURS_SWAPPED));
}

PEN_INLINE void store_block(row r, unsigned bits, uint8_t *data, uint8_t *exponent) {
    vu32 shared = greatest_exponent(r);
    *exponent = shared[0] >> PEN_F32_MANTISSA_BITS;
    EACH_PART(i) {
        r.even[i] = to_block_float(r.even[i], shared, bits);
        r.odd[i] = to_block_float(r.odd[i], shared, bits);
    }
    store_small(r, bits, data);
}

// Row number `n` of those at `data` and `exponents`.
PEN_INLINE void store(row r, pen_pack_recipe recipe, size_t n, uint8_t *data, uint8_t *exponents) {
    size_t bytes_a_bit = n * (PEN_ROW_DATUMS / 8);
    switch (recipe.format) {
    case PEN_DATA_FP32:
    case PEN_DATA_TF32:
    case PEN_DATA_INT32: store_32(r, recipe.accumulate, data + 32 * bytes_a_bit); break;
    case PEN_DATA_BF16:
    case PEN_DATA_FP16:
    case PEN_DATA_INT16: store_16(r, recipe, data + 16 * bytes_a_bit); break;
    case PEN_DATA_BFP8:
    case PEN_DATA_BFP8A: store_block(r, 8, data + 8 * bytes_a_bit, exponents + n); break;
    case PEN_DATA_BFP4:
    case PEN_DATA_BFP4A: store_block(r, 4, data + 4 * bytes_a_bit, exponents + n); break;
    case PEN_DATA_BFP2:
    case PEN_DATA_BFP2A: store_block(r, 2, data + 2 * bytes_a_bit, exponents + n); break;
    default: store_8(r, data + 8 * bytes_a_bit);
    }
}

PEN_INLINE vu32 convert(vu32 x, pen_pack_recipe recipe, const pen_pack_conversion *conversion) {
    x = convert_early(x, recipe, conversion);
    return convert_late(recipe.filter ? filter(x, conversion) : x, recipe, conversion);
}

PEN_INLINE void pack_rows(pen_pack_recipe recipe, const pen_pack_conversion *conversion, const uint8_t *rows,
                          unsigned count, uint8_t *data, uint8_t *exponents) {
    bool wide = recipe.source == PEN_PACK_FROM_32_BITS || recipe.source == PEN_PACK_FROM_RAW16_OF_32;
    for (size_t n = 0; n < count; n++) {
        row r = wide ? load_32(rows + n * sizeof r) : load_16(rows + n * (sizeof r / 2));
        EACH_PART(i) {
            r.even[i] = convert(r.even[i], recipe, conversion);
            r.odd[i] = convert(r.odd[i], recipe, conversion);
        }
        store(r, recipe, n, data, exponents);
    }
}

static void pack_any(const pen_pack_conversion *conversion, const void *rows, unsigned count, uint8_t *data,
                     uint8_t *exponents) {
    pack_rows(conversion->recipe, conversion, rows, count, data, exponents);
}

// The commonest recipe only flushes denormals and turns NaN into Inf, which 16-bit lanes do twice as fast.
static void bf16_to_bf16(const pen_pack_conversion *conversion, const void *rows, unsigned count, uint8_t *data,
                         uint8_t *exponents) {
    (void)conversion, (void)exponents;
    enum { EXPONENT = PEN_F32_EXPONENT >> 16, MANTISSA = PEN_F32_MANTISSA >> 16 };
    for (unsigned i = 0; i < count * PARTS; i++) {
        vi16 x = ((const vi16 *)rows)[i], exponent = x & EXPONENT;
        ((vi16 *)data)[i] = x & ~((exponent == 0) | ((exponent == EXPONENT) & MANTISSA));
    }
}

// R(name, source, early conversion, its mantissa bits, format in L1, accumulate)
// clang-format off
#define COMMON_RECIPES(R) \
    R(fp32_to_bf16,     32_BITS, ROUND,    7,  BF16, false) \
    R(fp32_to_fp32,     32_BITS, TRUNCATE, 23, FP32, false) \
    R(bf16_to_fp32,     BF16,    ROUND,    7,  FP32, false) \
    R(bf16_onto_bf16,   BF16,    ROUND,    7,  BF16, true)  \
    R(fp32_onto_bf16,   32_BITS, ROUND,    7,  BF16, true)  \
    R(fp32_onto_fp32,   32_BITS, TRUNCATE, 23, FP32, true)  \
    R(bf16_to_bfp8,     BF16,    ROUND,    7,  BFP8, false) \
    R(bf16_to_bfp4,     BF16,    ROUND,    7,  BFP4, false) \
    R(bf16_via_m6_bfp8, BF16,    ROUND,    6,  BFP8, false) \
    R(bf16_via_m6_bfp4, BF16,    ROUND,    6,  BFP4, false) \
    R(fp32_to_bfp8,     32_BITS, TRUNCATE, 23, BFP8, false) \
    R(fp32_to_bfp4,     32_BITS, TRUNCATE, 23, BFP4, false) \
    R(fp32_via_m6_bfp8, 32_BITS, ROUND,    6,  BFP8, false) \
    R(fp32_via_m6_bfp4, 32_BITS, ROUND,    6,  BFP4, false)
// clang-format on

#define RECIPE(from, conversion, bits, to, onto)                                                             \
    {                                                                                                        \
        .source = PEN_PACK_FROM_##from, .early = PEN_PACK_##conversion, .mantissa_bits = (bits),             \
        .flush = (bits) == PEN_F32_MANTISSA_BITS && PEN_DATA_##to != PEN_DATA_FP32, .format = PEN_DATA_##to, \
        .accumulate = (onto)                                                                                 \
    }
#define DEFINE_ROUTINE(name, ...)                                                                            \
    static void name(const pen_pack_conversion *conversion, const void *rows, unsigned count, uint8_t *data, \
                     uint8_t *exponents) {                                                                   \
        pack_rows((pen_pack_recipe)RECIPE(__VA_ARGS__), conversion, rows, count, data, exponents);           \
    }
#define LIST_ROUTINE(name, ...) {RECIPE(__VA_ARGS__), name},

COMMON_RECIPES(DEFINE_ROUTINE)

static pen_pack_routine *pick(const pen_pack_recipe *recipe) {
    static const struct {
        pen_pack_recipe recipe;
        pen_pack_routine *routine;
    } common[] = {LIST_ROUTINE(bf16_to_bf16, BF16, ROUND, 7, BF16, false) COMMON_RECIPES(LIST_ROUTINE)};
    for (unsigned i = 0; i < PEN_COUNT(common); i++)
        if (memcmp(&common[i].recipe, recipe, sizeof *recipe) == 0)
            return common[i].routine;
    return pack_any;
}

const pen_pack_routines PEN_SIMD_NAME(pen_pack) = {.pick = pick};
