// SFPLOAD and SFPSTORE, once the issuer has put the address in `imm` and a definite format in `mod`. They cover the
// even or the odd columns of four rows of Dest.
#ifndef PEN_EMULATOR_SFPU_DEST_OPS_H
#define PEN_EMULATOR_SFPU_DEST_OPS_H

#include "emulator/tensix/sfpu/issue.h"
#include "emulator/tensix/sfpu/lanes.h"
#include "emulator/tensix/state.h"

enum { ALL_ROWS = (1 << PEN_SFPU_ROWS) - 1, FIRST_ROW_LANES = (1 << PEN_SFPU_ROW_LANES) - 1 };
enum { INT8_SHIFT = 5, INT8_EXPONENT = 16, INT8_MAGNITUDE = 0x3ff }; // "integer 8" lies in an fp16's fields

PEN_INLINE unsigned first_row(pen_sfpu_op op) {
    return op.imm & -PEN_SFPU_ROWS;
}

// Where a lane's datum lies in four 32-bit rows. A row of lanes is contiguous there.
PEN_INLINE uint32_t *wide_datum(uint32_t *rows, unsigned lane, bool odd) {
    return rows + lane / PEN_SFPU_ROW_LANES * PEN_ROW_DATUMS + odd * PEN_SFPU_ROW_LANES + lane % PEN_SFPU_ROW_LANES;
}

PEN_INLINE vu32 read_wide_part(uint32_t *rows, unsigned part, bool odd) {
#if PEN_VEC_BYTES == 64
    typedef PEN_VECTOR(uint32_t, 32) half;
    half low = *(half *)wide_datum(rows, part * PEN_LANES32, odd);
    half high = *(half *)wide_datum(rows, part * PEN_LANES32 + PEN_SFPU_ROW_LANES, odd);
    return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
#else
    return *(vu32 *)wide_datum(rows, part * PEN_LANES32, odd);
#endif
}

PEN_INLINE void write_wide_part(uint32_t *rows, unsigned part, bool odd, vu32 value) {
    enum { RUN = PEN_MIN((unsigned)PEN_LANES32, (unsigned)PEN_SFPU_ROW_LANES) };
    for (unsigned lane = 0; lane < PEN_LANES32; lane += RUN)
        memcpy(wide_datum(rows, part * PEN_LANES32 + lane, odd), (uint32_t *)&value + lane, RUN * sizeof(uint32_t));
}

// The stored datums. Those of 16 bits are in the top halves of their lanes.
PEN_INLINE lanes read_dest(pen_dest *dest, unsigned row, bool wide, bool odd) {
    lanes value;
    if (wide) {
        uint32_t *rows = pen_dest_row32(dest, row);
        EACH_PART(i) value.part[i] = read_wide_part(rows, i, odd);
    } else {
        const vu32 *pairs = (const vu32 *)pen_dest_row16(dest, row);
        EACH_PART(i) value.part[i] = pairs[i] << (odd ? 0 : 16) & PEN_TOP_HALF;
    }
    return value;
}

PEN_INLINE void write_dest(pen_dest *dest, unsigned row, bool wide, bool odd, const lanes *value) {
    if (wide) {
        uint32_t *rows = pen_dest_row32(dest, row);
        EACH_PART(i) write_wide_part(rows, i, odd, value->part[i]);
    } else {
        vu32 *pairs = (vu32 *)pen_dest_row16(dest, row);
        EACH_PART(i)
        pairs[i] = replace_field(pairs[i], PEN_TOP_HALF >> (odd ? 0 : 16), value->part[i] >> (odd ? 0 : 16));
    }
}

// Any 16-bit format but bf16.
PEN_INLINE vu32 from_stored(vu32 x, unsigned format, vu32 old, vi32 fp16_inf) {
    vu32 raw = PEN_DEST_TO_RAW(x >> 16), sign = x & PEN_F32_SIGN;
    switch (format) {
    case PEN_SFPU_FMT_FP16:
        return pen_select32(fp16_inf & (magnitude(x) == PEN_F16_GREATEST), sign | PEN_F32_EXPONENT,
                            pen_widen_fp16(PEN_DEST_TO_FP16(x >> 16) << 16));
    case PEN_SFPU_FMT_INT8: return sign | (raw >> INT8_SHIFT & UINT8_MAX);
    case PEN_SFPU_FMT_INT8_COMP: return sign | (raw >> INT8_SHIFT & INT8_MAGNITUDE);
    case PEN_SFPU_FMT_INT16: return sign | (raw & INT16_MAX);
    case PEN_SFPU_FMT_HI16: return raw << 16;
    case PEN_SFPU_FMT_LO16_ONLY: return replace_field(raw, PEN_TOP_HALF, old);
    case PEN_SFPU_FMT_HI16_ONLY: return replace_field(old, PEN_TOP_HALF, raw << 16);
    case PEN_SFPU_FMT_ZERO: return pen_splat32(0);
    default: return raw;
    }
}

// From the hardware's bit order in the top half to Dest's as stored.
PEN_INLINE vu32 from_raw(vu32 x) {
    return replace_field(x, PEN_TOP_HALF, PEN_DEST_FROM_RAW(x >> 16) << 16);
}

// Any format but fp32 and bf16.
PEN_INLINE vu32 to_stored(vu32 x, unsigned format) {
    vu32 sign = x & PEN_F32_SIGN;
    switch (format) {
    case PEN_SFPU_FMT_INT32:
    case PEN_SFPU_FMT_INT32_SM: return x;
    case PEN_SFPU_FMT_FP16:
        return PEN_DEST_FROM_FP16(pen_flush_denormal(pen_narrow_to_fp16(x), PEN_F16_EXPONENT) >> 16) << 16;
    case PEN_SFPU_FMT_INT8:
    case PEN_SFPU_FMT_INT8_COMP: return from_raw(sign | ((x & INT8_MAGNITUDE) << INT8_SHIFT | INT8_EXPONENT) << 16);
    case PEN_SFPU_FMT_INT16: return from_raw(sign | magnitude(x << 16));
    case PEN_SFPU_FMT_HI16:
    case PEN_SFPU_FMT_HI16_ONLY: return from_raw(x);
    case PEN_SFPU_FMT_ZERO: return pen_splat32(0);
    default: return from_raw(x << 16 | x >> 16);
    }
}

PEN_INLINE uint32_t lanes_of_rows(unsigned rows) {
    uint32_t mask = 0;
    for (unsigned row = 0; row < PEN_SFPU_ROWS; row++)
        mask |= (rows >> row & 1) * FIRST_ROW_LANES << row * PEN_SFPU_ROW_LANES;
    return mask;
}

PEN_INLINE unsigned rows_of_lanes(uint32_t mask) {
    unsigned rows = 0;
    for (unsigned row = 0; row < PEN_SFPU_ROWS; row++)
        rows |= (unsigned)((mask >> row * PEN_SFPU_ROW_LANES & FIRST_ROW_LANES) != 0) << row;
    return rows;
}

static void convert_loaded(const pen_sfpu *sfpu, pen_sfpu_op op, lanes *value) {
    EACH_PART_ROLLED(i) {
        vi32 fp16_inf = part_mask(sfpu->lane_config[PEN_SFPU_LANE_FP16_INF], i);
        value->part[i] = from_stored(value->part[i], op.mod, read_part(sfpu, op.vd, i), fp16_inf);
    }
}

PEN_INLINE void load_lanes(pen_tensix *tensix, pen_sfpu_op op, bool odd, uint32_t mask) {
    bool wide = pen_sfpu_loads_32_bits(op.mod);
    lanes value = read_dest(&tensix->dest, first_row(op), wide, odd);
    unsigned valid = pen_dest_valid(&tensix->dest, first_row(op), wide) & ALL_ROWS;
    if (PEN_UNLIKELY(valid != ALL_ROWS))
        EACH_PART(i) value.part[i] &= (vu32)part_mask(lanes_of_rows(valid), i);
    if (!wide && op.mod != PEN_SFPU_FMT_BF16)
        convert_loaded(&tensix->sfpu, op, &value);
    write_lanes(&tensix->sfpu, op.vd, &value, mask);
}

static void convert_to_store(const pen_sfpu *sfpu, pen_sfpu_op op, lanes *value) {
    EACH_PART_ROLLED(i) value->part[i] = to_stored(read_part(sfpu, op.vd, i), op.mod);
}

PEN_INLINE void store_lanes(pen_tensix *tensix, pen_sfpu_op op, bool odd, uint32_t mask) {
    bool wide = pen_sfpu_stores_32_bits(op.mod);
    unsigned rows = ALL_ROWS;
    lanes value;
    if (op.mod == PEN_SFPU_FMT_FP32 || op.mod == PEN_SFPU_FMT_BF16)
        EACH_PART(i) value.part[i] = pen_flush_denormal(read_part(&tensix->sfpu, op.vd, i), PEN_F32_EXPONENT);
    else
        convert_to_store(&tensix->sfpu, op, &value);
    if (PEN_UNLIKELY(mask != PEN_SFPU_ALL_LANES)) {
        lanes old = read_dest(&tensix->dest, first_row(op), wide, odd);
        EACH_PART(i) value.part[i] = pen_select32(part_mask(mask, i), value.part[i], old.part[i]);
        rows = rows_of_lanes(mask);
    }
    write_dest(&tensix->dest, first_row(op), wide, odd, &value);
    pen_dest_written(&tensix->dest, first_row(op), wide, rows);
}

// The lanes that use the odd columns, by the address or by their configuration.
PEN_INLINE uint32_t odd_lanes(const pen_sfpu *sfpu, pen_sfpu_op op, unsigned config_bit) {
    return op.imm & PEN_SFPU_ODD_COLUMNS ? PEN_SFPU_ALL_LANES : sfpu->lane_config[config_bit];
}

// Each lane's row and column go to the register that SFPSWAP carries along with this one.
static void capture_index(pen_sfpu *sfpu, pen_sfpu_op op, uint32_t odd, uint32_t mask) {
    lanes index;
    EACH_LANE(lane) index.lane[lane] = first_row(op) * PEN_ROW_DATUMS + 2 * lane + (odd >> lane & 1);
    write_lanes(sfpu, op.vd + GROUP, &index, mask);
}

static __attribute__((noinline)) void load_any(pen_tensix *tensix, pen_sfpu_op op) {
    pen_sfpu *sfpu = &tensix->sfpu;
    const uint32_t *config = sfpu->lane_config;
    uint32_t mask = sfpu->enabled & ~config[PEN_SFPU_LANE_BLOCK_LOAD];
    uint32_t odd = odd_lanes(sfpu, op, PEN_SFPU_LANE_LOAD_ODD_COLUMNS), masks[] = {mask & ~odd, mask & odd};
    for (unsigned side = 0; side < 2; side++)
        if (masks[side])
            load_lanes(tensix, op, side, masks[side]);
    uint32_t captured = mask & config[PEN_SFPU_LANE_DEST_INDEX] & config[PEN_SFPU_LANE_CAPTURE_DEST_INDEX];
    if (captured && op.vd < GROUP)
        capture_index(sfpu, op, odd, captured);
}

static __attribute__((noinline)) void store_any(pen_tensix *tensix, pen_sfpu_op op) {
    const pen_sfpu *sfpu = &tensix->sfpu;
    uint32_t mask = sfpu->enabled & ~sfpu->lane_config[PEN_SFPU_LANE_BLOCK_STORE];
    uint32_t odd = odd_lanes(sfpu, op, PEN_SFPU_LANE_STORE_ODD_COLUMNS), masks[] = {mask & ~odd, mask & odd};
    for (unsigned side = 0; side < 2; side++)
        if (masks[side])
            store_lanes(tensix, op, side, masks[side]);
}

PEN_INLINE void move_lanes(pen_tensix *tensix, pen_sfpu_op op, unsigned format) {
    op.mod = format;
    if (op.opcode == PEN_OP_SFPLOAD)
        load_lanes(tensix, op, op.imm & PEN_SFPU_ODD_COLUMNS, tensix->sfpu.enabled);
    else
        store_lanes(tensix, op, op.imm & PEN_SFPU_ODD_COLUMNS, tensix->sfpu.enabled);
}

// The common formats are built as constants.
PEN_INLINE void run_SFPLOAD(pen_sfpu *sfpu, pen_sfpu_op op) {
    pen_tensix *tensix = (pen_tensix *)((char *)sfpu - offsetof(pen_tensix, sfpu));
    if (sfpu->lanes_plain && op.mod == PEN_SFPU_FMT_FP32)
        move_lanes(tensix, op, PEN_SFPU_FMT_FP32);
    else if (sfpu->lanes_plain && op.mod == PEN_SFPU_FMT_BF16)
        move_lanes(tensix, op, PEN_SFPU_FMT_BF16);
    else if (op.opcode == PEN_OP_SFPLOAD)
        load_any(tensix, op);
    else
        store_any(tensix, op);
}
#define run_SFPSTORE run_SFPLOAD
#define run_SFPLOADMACRO run_SFPNOP // the schedule splits it into other instructions

#endif
