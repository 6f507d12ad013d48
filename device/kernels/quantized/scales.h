// The decoders of a chunk's header, on the SFPU: one for each pen_scales_kind.
//
// A register holds the scales of a quad for 8 columns: a group in each of its 4 rows, and the even or the odd columns
// of one face. The kernel that includes this file says what becomes of them, by defining the three functions below.
#ifndef PEN_KERNELS_QUANTIZED_SCALES_H
#define PEN_KERNELS_QUANTIZED_SCALES_H

#include "device/kernels/quantized/chunks.h"

// Rows of Dest, from the start of the area that has the header. A large block's own scales, each spread over 4 rows,
// are those of the steps for the left and the right face, and then those of the minimums.
enum { HEADER_AT = 0, BLOCK_SCALES_AT = HEADER_ROWS, SCALES_END = BLOCK_SCALES_AT + 4 * PEN_SFPU_ROWS, FACES = 2 };

// These run with the thread's offset in Dest at that area, plus PEN_SFPU_ODD_COLUMNS for those columns. They have
// PEN_T1 and PEN_T2 to themselves. The offset of a group is `kind.zero` steps plus `rest`, which is PEN_ZERO for a
// format with no minimums. use_scales may overwrite `step` and `rest`.
PEN_INLINE void begin_face(uint32_t face, uint32_t context);
PEN_INLINE void use_scales(pen_quantized_kind kind, uint32_t face, uint32_t quad, pen_vreg step, pen_vreg rest);
PEN_INLINE void end_face(uint32_t face, uint32_t context);

PEN_INLINE bool has_offsets(pen_quantized_kind kind) {
    return kind.zero;
}

PEN_INLINE bool has_minimums(pen_quantized_kind kind) {
    return kind.scales == PEN_SCALES_HALF_PAIR || kind.scales >= PEN_SCALES_NIBBLES;
}

PEN_INLINE bool has_large_blocks(pen_quantized_kind kind) {
    return kind.scales >= PEN_SCALES_BYTE;
}

// A use_scales that keeps them in the area, with 16 rows for each face.
enum {
    STEPS_AT = SCALES_END,
    OFFSETS_AT = STEPS_AT + FACES * PEN_FACE_ROWS,
    STORED_SCALES_END = OFFSETS_AT + FACES * PEN_FACE_ROWS,
};

PEN_INLINE void store_scales(bool with_offsets, uint32_t zero, bool doubles_offsets, uint32_t face, uint32_t quad,
                             pen_vreg step, pen_vreg rest) {
    uint32_t row = face * PEN_FACE_ROWS + quad * PEN_SFPU_ROWS;
    if (with_offsets) {
        pen_sfpu_set(PEN_T1, zero);
        pen_sfpu_mad(PEN_T1, step, PEN_T1, rest);
    }
    pen_sfpu_store(STEPS_AT + row, step);
    if (with_offsets && doubles_offsets)
        pen_sfpu_add(PEN_T1, PEN_T1, PEN_T1);
    if (with_offsets)
        pen_sfpu_store(OFFSETS_AT + row, PEN_T1);
}

// For the math thread, once for each face of rows that the unpacker will write: it can fail to mark them itself while
// others are being cleared.
PEN_INLINE void mark_for_unpacker(pen_dst face) {
    pen_dst_mark(face, 1, true);
}

// For all threads, before the pack thread uses the SFPU. It waits until the math thread has set Dest up, and gets the
// counters and address modes that the firmware gives only to that.
PEN_INLINE void prepare_pack_thread(void) {
    if (PEN_IS_MATH)
        pen_tensix_post(PEN_SEM_HALVES, PEN_WAIT_MATRIX | PEN_WAIT_SFPU);
    if (!PEN_IS_PACK)
        return;
    pen_tensix_wait(PEN_SEM_HALVES, PEN_WHILE_ZERO);
    pen_tensix_take(PEN_SEM_HALVES, 0);
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_DEST_INCR, PEN_ADDR_MOD_NONE), 0);
    pen_thread_write(PEN_CFG_SECTION(PEN_THD_BIAS_INCR, PEN_ADDR_MOD_NONE), 0);
    PEN_PUSH(SETRWC, .mask = PEN_RWC_DEST);
}

// The pack thread's side of unpack_words.
PEN_INLINE void await_words(void) {
    pen_tensix_post(DEST_IS_FREE, PEN_WAIT_SFPU);
    pen_tensix_wait(DEST_IS_LOADED, PEN_WHILE_ZERO);
    pen_tensix_take(DEST_IS_LOADED, 0);
}

// The decoders work on two registers in turn, so that neither waits for its multiply-adds.
#define FIRST PEN_V0
#define SECOND PEN_V1
#define BOTH PEN_PAIR

PEN_INLINE void load_words(pen_vreg to, pen_dst at) {
    PEN_PUSH(SFPLOAD, .vd = to, .imm10 = at, .mod0 = PEN_SFPU_FMT_INT32, .addr_mod = PEN_ADDR_MOD_NONE);
}

// Of a register that does not come straight from a multiply-add.
PEN_INLINE void shift_bits(pen_vreg to, pen_vreg from, int32_t amount) {
    if (amount)
        PEN_SFPU_PUSH(SFPSHFT, to, from, .imm12 = amount, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC);
}

PEN_INLINE void take_field(pen_vreg to, pen_vreg from, uint32_t low, uint32_t bits) {
    int32_t above = 32 - low - bits;
    shift_bits(to, from, above);
    shift_bits(to, above ? to : from, bits - 32);
}

PEN_INLINE void to_floats(pen_vreg integers) {
    PEN_SFPU_PUSH(SFPCAST, integers, integers, .mod1 = PEN_SFPCAST_INT_TO_FP32);
}

// Leaves in BOTH the fp16 in one half of the words at two places, times 2^power.
//
// Small scales are often denormal, which the chip's own conversions would flush. Read as if it were normal, a denormal
// is half of its value plus half of the least normal. So the true magnitude is the lesser of x and 2x less that normal.
PEN_INLINE void decode_halves(pen_dst first, pen_dst second, uint32_t half, int32_t power) {
    enum { BIAS = 127 - 15, FRACTION_BITS = 23 };
    const pen_vreg x = PEN_PAIR_OF(PEN_V2, PEN_V3);
    load_words(PEN_V2, first);
    load_words(PEN_V3, second);
    shift_bits(x, x, half ? -16 : 0);
    shift_bits(x, x, 17);
    shift_bits(x, x, -4);
    PEN_SFPU_PUSH(SFPDIVP2, x, x, .imm12 = BIAS + power, .mod1 = PEN_SFPDIVP2_ADD);
    PEN_SFPU_PUSH(SFPDIVP2, BOTH, x, .imm12 = 1, .mod1 = PEN_SFPDIVP2_ADD);
    PEN_FOR_SIDES (side, BOTH)
        PEN_PUSH(SFPADDI, .vd = pen_side(BOTH, side), .imm16 = (1u << 31 | (BIAS + power + 1) << FRACTION_BITS) >> 16);
    pen_sfpu_order(x, BOTH);
    load_words(FIRST, first);
    load_words(SECOND, second);
    shift_bits(BOTH, BOTH, half ? 0 : 16);
    PEN_SFPU_PUSH(SFPSETSGN, BOTH, x);
}

// Fills register i with the even columns of row i of 4, and register 4 + i with the odd ones.
PEN_INLINE void load_spread_rows(pen_dst from) {
#pragma unroll
    for (pen_vreg i = 0; i < 2 * PEN_SFPU_ROWS; i++)
        pen_sfpu_load(i, from + i / PEN_SFPU_ROWS * PEN_SFPU_ODD_COLUMNS);
    pen_sfpu_transpose_rows();
}

// Stores the first `count` of those rows, from `to` on and `step` apart.
PEN_INLINE void store_spread_rows(uint32_t count, pen_dst to, uint32_t step) {
#pragma unroll
    for (uint32_t row = 0; row < count; row++)
        pen_sfpu_store(to + row * step, PEN_PAIR_OF(row, row + PEN_SFPU_ROWS));
}

PEN_INLINE void spread_rows(pen_dst from, uint32_t count, pen_dst to, uint32_t step) {
    load_spread_rows(from);
    store_spread_rows(count, to, step);
}

PEN_INLINE void spread_block_scales(pen_quantized_kind kind, int32_t power) {
    pen_dst from = HEADER_AT + PEN_SFPU_ROWS * kind.tile_groups;
    bool is_sixes = kind.scales == PEN_SCALES_SIXES;
#pragma unroll
    for (uint32_t face = 0; face < (is_sixes ? 1 : FACES); face++) {
        pen_dst to = BLOCK_SCALES_AT + face * PEN_SFPU_ROWS;
        decode_halves(from, from + PEN_SFPU_ODD_COLUMNS, is_sixes || face, power);
        pen_sfpu_store(to, BOTH);
        if (is_sixes)
            spread_rows(to, 2 * FACES, to, PEN_SFPU_ROWS);
        else
            spread_rows(to, kind.scales == PEN_SCALES_NIBBLES ? 2 : 1, to, FACES * PEN_SFPU_ROWS);
    }
}

// The decoders, each for one face. Those of large blocks find the block's scales in these registers.
#define BLOCK_SCALE PEN_V4
#define BLOCK_MINIMUM PEN_T0

PEN_INLINE void decode_half(pen_quantized_kind kind, uint32_t face, int32_t power) {
    decode_halves(HEADER_AT, HEADER_AT + PEN_SFPU_ROWS, face, power);
    use_scales(kind, face, 0, FIRST, PEN_ZERO);
    use_scales(kind, face, 1, SECOND, PEN_ZERO);
}

PEN_INLINE void decode_half_pair(pen_quantized_kind kind, uint32_t face, int32_t power) {
#pragma unroll
    for (uint32_t quad = 0; quad < 2; quad++) {
        decode_halves(HEADER_AT + 2 * quad * PEN_SFPU_ROWS, HEADER_AT + (2 * quad + 1) * PEN_SFPU_ROWS, face, power);
        use_scales(kind, face, quad, FIRST, SECOND);
    }
}

// Two quads' bytes, as integers.
PEN_INLINE void take_bytes(pen_dst at, uint32_t face) {
    load_words(PEN_V2, at);
    take_field(FIRST, PEN_V2, 8 * face, 8);
    take_field(SECOND, PEN_V2, 8 * (FACES + face), 8);
}

// The steps are 2^(exponent - 127), whatever the power.
PEN_INLINE void decode_exponent(pen_quantized_kind kind, uint32_t face) {
    take_bytes(HEADER_AT, face);
    shift_bits(BOTH, BOTH, 23);
    use_scales(kind, face, 0, FIRST, PEN_ZERO);
    use_scales(kind, face, 1, SECOND, PEN_ZERO);
}

PEN_INLINE void decode_byte(pen_quantized_kind kind, uint32_t face) {
#pragma unroll
    for (uint32_t i = 0; i < kind.tile_groups; i++) {
        take_bytes(HEADER_AT + i * PEN_SFPU_ROWS, face);
        to_floats(BOTH);
        pen_sfpu_add_short(BOTH, -128);
        pen_sfpu_mul(BOTH, BOTH, BLOCK_SCALE);
        use_scales(kind, face, 2 * i, FIRST, PEN_ZERO);
        use_scales(kind, face, 2 * i + 1, SECOND, PEN_ZERO);
    }
}

// BOTH has the factors of the step and of the minimum, as integers.
PEN_INLINE void use_factors(pen_quantized_kind kind, uint32_t face, uint32_t quad) {
    to_floats(BOTH);
    pen_sfpu_mul(FIRST, FIRST, BLOCK_SCALE);
    pen_sfpu_msub(SECOND, SECOND, BLOCK_MINIMUM, PEN_ZERO);
    use_scales(kind, face, quad, FIRST, SECOND);
}

PEN_INLINE void decode_nibbles(pen_quantized_kind kind, uint32_t face) {
#pragma unroll
    for (uint32_t quad = 0; quad < 4; quad++) {
        if (quad % 2 == 0)
            load_words(PEN_V2, HEADER_AT + quad / 2 * PEN_SFPU_ROWS);
        take_field(FIRST, PEN_V2, 8 * (quad % 2 * FACES + face), 4);
        take_field(SECOND, PEN_V2, 8 * (quad % 2 * FACES + face) + 4, 4);
        use_factors(kind, face, quad);
    }
}

// Field `index` of the words in PEN_V2 and PEN_V3. The one that lies in both uses up PEN_V2.
PEN_INLINE void take_six(pen_vreg to, uint32_t index) {
    uint32_t low = 6 * index;
    if (low < 32 && low + 6 > 32) {
        shift_bits(PEN_V2, PEN_V2, -low);
        shift_bits(to, PEN_V3, 58 - low);
        shift_bits(to, to, -26);
        PEN_SFPU_PUSH(SFPOR, to, PEN_V2);
    } else {
        take_field(to, low < 32 ? PEN_V2 : PEN_V3, low % 32, 6);
    }
}

PEN_INLINE void decode_sixes(pen_quantized_kind kind, uint32_t face) {
    load_words(PEN_V2, HEADER_AT);
    load_words(PEN_V3, HEADER_AT + PEN_SFPU_ROWS);
#pragma unroll
    for (uint32_t quad = 0; quad < 2; quad++) {
        take_six(FIRST, 2 * (quad * FACES + face));
        take_six(SECOND, 2 * (quad * FACES + face) + 1);
        use_factors(kind, face, quad);
    }
}

// `kind` and `power` are constants; all scales come out times 2^power. It leaves the thread's offset in Dest changed.
PEN_INLINE void decode_scales(pen_quantized_kind kind, int32_t power, pen_dst area, uint32_t context) {
    bool is_large = has_large_blocks(kind);
    pen_thread_write(PEN_THD_DEST_OFFSET, area);
    if (is_large)
        spread_block_scales(kind, power);
#pragma nounroll
    for (pen_dst at = area; at <= area + PEN_SFPU_ODD_COLUMNS; at += PEN_SFPU_ODD_COLUMNS) {
        pen_thread_write(PEN_THD_DEST_OFFSET, at);
#pragma unroll
        for (uint32_t face = 0; face < FACES; face++) {
            begin_face(face, context);
            if (is_large)
                pen_sfpu_load(BLOCK_SCALE, BLOCK_SCALES_AT + face * PEN_SFPU_ROWS);
            if (kind.scales >= PEN_SCALES_NIBBLES)
                pen_sfpu_load(BLOCK_MINIMUM, BLOCK_SCALES_AT + (FACES + face) * PEN_SFPU_ROWS);
            switch (kind.scales) {
            case PEN_SCALES_HALF: decode_half(kind, face, power); break;
            case PEN_SCALES_HALF_PAIR: decode_half_pair(kind, face, power); break;
            case PEN_SCALES_EXPONENT: decode_exponent(kind, face); break;
            case PEN_SCALES_BYTE: decode_byte(kind, face); break;
            case PEN_SCALES_NIBBLES: decode_nibbles(kind, face); break;
            default: decode_sixes(kind, face); break;
            }
            end_face(face, context);
        }
    }
}

// The cases of a switch on the format of a layout. Each calls the macro WITH_KIND, which the kernel defines, with its
// kind as a constant.
#define KIND_CASE(name, ...)                                           \
    case PEN_KIND_##name:                                              \
        WITH_KIND(((pen_quantized_kind)PEN_KIND_OF_ROW(__VA_ARGS__))); \
        break;
#define KIND_CASES PEN_QUANTIZED_KINDS(KIND_CASE)

#endif
