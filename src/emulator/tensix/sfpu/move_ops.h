// The instructions that move values between the SFPU's registers and lanes.
#ifndef PEN_EMULATOR_SFPU_MOVE_OPS_H
#define PEN_EMULATOR_SFPU_MOVE_OPS_H

#include "emulator/tensix/sfpu/condition_ops.h"
#include "emulator/tensix/sfpu/integer_ops.h"

PEN_INLINE void run_SFPNOP(pen_sfpu *sfpu, pen_sfpu_op op) {
    (void)sfpu, (void)op;
}

#define run_SFPCONFIG pen_sfpu_configure

PEN_INLINE void run_SFPLOADI(pen_sfpu *sfpu, pen_sfpu_op op) {
    vu32 low = pen_splat32(op.imm), high = low << 16;
    vu32 value = low;
    uint32_t kept = 0;
    switch (op.mod) {
    case PEN_SFPLOADI_BF16: value = high; break;
    case PEN_SFPLOADI_FP16: value = pen_widen_fp16_normal(high); break;
    case PEN_SFPLOADI_INT16: value = (vu32)((vi32)high >> 16); break;
    case PEN_SFPLOADI_UPPER: value = high, kept = ~PEN_TOP_HALF; break;
    case PEN_SFPLOADI_LOWER: kept = PEN_TOP_HALF; break;
    default: break;
    }
    LANEWISE(sfpu, op, value | (b & kept));
}

static void move_from_special(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes value;
    if (op.vc == PEN_SFPU_CONFIG_PRNG)
        value = next_random(sfpu);
    else
        EACH_LANE(lane) value.lane[lane] = pen_sfpu_read_config(sfpu, op.vc, lane);
    write_lreg(sfpu, op.vd, &value);
}

PEN_INLINE void run_SFPMOV(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod & PEN_SFPMOV_FROM_SPECIAL) {
        move_from_special(sfpu, op);
        return;
    }
    lanes value;
    EACH_PART(i) value.part[i] = read_part(sfpu, op.vc, i) ^ (op.mod & PEN_SFPMOV_NEGATE ? PEN_F32_SIGN : 0);
    write_lanes(sfpu, op.vd, &value, op.mod == PEN_SFPMOV_ALL_LANES ? PEN_SFPU_ALL_LANES : sfpu->enabled);
}

// Only registers below `writable` take their new value.
static void exchange(pen_sfpu *sfpu, unsigned first, unsigned second, uint32_t mask, unsigned writable) {
    lanes x = read_lreg(sfpu, first), y = read_lreg(sfpu, second);
    if (first < writable)
        write_lanes(sfpu, first, &y, mask);
    if (second < writable)
        write_lanes(sfpu, second, &x, mask);
}

static void swap_any(pen_sfpu *sfpu, pen_sfpu_op op) {
    // Every mode past these puts the maximum in VD, as PEN_SFPSWAP_MAX_TO_VD does.
    static const uint32_t vd_takes_minimum[16] = {
        [PEN_SFPSWAP_MIN_TO_VD] = 0xffffffff,   [PEN_SFPSWAP_MIN_ROWS_01] = 0x0000ffff,
        [PEN_SFPSWAP_MIN_ROWS_02] = 0x00ff00ff, [PEN_SFPSWAP_MIN_ROWS_03] = 0xff0000ff,
        [PEN_SFPSWAP_MIN_ROW_0] = 0x000000ff,   [PEN_SFPSWAP_MIN_ROW_1] = 0x0000ff00,
        [PEN_SFPSWAP_MIN_ROW_2] = 0x00ff0000,   [PEN_SFPSWAP_MIN_ROW_3] = 0xff000000,
    };
    uint32_t swapped = sfpu->enabled;
    if (op.mod != PEN_SFPSWAP_ALWAYS) {
        uint32_t less = 0;
        EACH_PART(i) less |= lane_mask(is_less(read_part(sfpu, op.vc, i), read_part(sfpu, op.vd, i)), i);
        swapped &= less ^ ~vd_takes_minimum[op.mod] ^ sfpu->lane_config[PEN_SFPU_LANE_REVERSE_SWAP];
    }
    // With DEST_INDEX, the second group holds the index of each value in the first, and follows it.
    uint32_t indexed = sfpu->lane_config[PEN_SFPU_LANE_DEST_INDEX];
    if (indexed != PEN_SFPU_ALL_LANES)
        exchange(sfpu, op.vc, op.vd, swapped & ~indexed, PEN_LREG_GENERAL_COUNT);
    if (indexed) {
        exchange(sfpu, op.vc, op.vd, swapped & indexed, GROUP);
        exchange(sfpu, GROUP + op.vc % GROUP, GROUP + op.vd % GROUP, swapped & indexed, PEN_LREG_GENERAL_COUNT);
    }
}

// A plain minimum and maximum need no lane mask.
PEN_INLINE void run_SFPSWAP(pen_sfpu *sfpu, pen_sfpu_op op) {
    const uint32_t *config = sfpu->lane_config;
    if (op.mod != PEN_SFPSWAP_MIN_TO_VD || op.vd == PEN_LREG_MACRO ||
        config[PEN_SFPU_LANE_DEST_INDEX] | config[PEN_SFPU_LANE_REVERSE_SWAP]) {
        swap_any(sfpu, op);
        return;
    }
    lanes least = read_lreg(sfpu, op.vd), greatest = read_lreg(sfpu, op.vc);
    EACH_PART(i) {
        vu32 change = (least.part[i] ^ greatest.part[i]) & (vu32)is_less(greatest.part[i], least.part[i]);
        least.part[i] ^= change;
        greatest.part[i] ^= change;
    }
    write_lreg(sfpu, op.vd, &least);
    write_lreg(sfpu, op.vc, &greatest);
}

// In each group, row j of register i changes places with row i of register j.
static void run_SFPTRANSP(pen_sfpu *sfpu, pen_sfpu_op op) {
    (void)op;
    for (unsigned first = 0; first < PEN_LREG_GENERAL_COUNT; first += GROUP) {
        lanes result[GROUP];
        for (unsigned i = 0; i < GROUP; i++)
            for (unsigned j = 0; j < PEN_SFPU_ROWS; j++)
                memcpy(&result[i].lane[j * PEN_SFPU_ROW_LANES], &sfpu->lreg[first + j][i * PEN_SFPU_ROW_LANES],
                       PEN_SFPU_ROW_LANES * sizeof(uint32_t));
        for (unsigned i = 0; i < GROUP; i++)
            write_lreg(sfpu, first + i, &result[i]);
    }
}

// Moves each row one lane up. The last lane comes round to the first if `rotate`.
PEN_INLINE lanes shift_rows(const pen_sfpu *sfpu, unsigned reg, bool rotate) {
    lanes result;
    EACH_PART(i) {
        vu32 x = read_part(sfpu, reg, i);
#if PEN_VEC_BYTES == 16
        x = __builtin_shufflevector(x, read_part(sfpu, reg, i ^ 1), 7, 0, 1, 2);
#elif PEN_VEC_BYTES == 32
        x = __builtin_shufflevector(x, x, 7, 0, 1, 2, 3, 4, 5, 6);
#else
        x = __builtin_shufflevector(x, x, 7, 0, 1, 2, 3, 4, 5, 6, 15, 8, 9, 10, 11, 12, 13, 14);
#endif
        result.part[i] = x & ~(vu32)part_mask(rotate ? 0 : PEN_SFPU_FIRST_COLUMN, i);
    }
    return result;
}

// The first group moves down one register.
static void copy4(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes last = splat(0);
    if (op.mod == PEN_SFPSHFT2_ROTATE_AND_COPY4)
        last = shift_rows(sfpu, op.vc, true);
    else if (op.mod == PEN_SFPSHFT2_CHAINED_COPY4)
        memcpy(last.lane, &sfpu->lreg[0][PEN_SFPU_ROW_LANES], sizeof last - PEN_SFPU_ROW_LANES * sizeof(uint32_t));
    for (unsigned reg = 0; reg < GROUP; reg++) {
        lanes value = reg + 1 < GROUP ? read_lreg(sfpu, reg + 1) : last;
        write_lreg(sfpu, reg, &value);
    }
}

PEN_INLINE void run_SFPSHFT2(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod == PEN_SFPSHFT2_SHIFT_BY_VC || op.mod == PEN_SFPSHFT2_SHIFT_BY_IMM) {
        shift_lanes(sfpu, op, op.mod == PEN_SFPSHFT2_SHIFT_BY_IMM, false);
    } else if (op.mod == PEN_SFPSHFT2_ROTATE_LANES || op.mod == PEN_SFPSHFT2_SHIFT_LANES) {
        lanes value = shift_rows(sfpu, op.vc, op.mod == PEN_SFPSHFT2_ROTATE_LANES);
        write_lreg(sfpu, op.vd, &value);
    } else {
        copy4(sfpu, op);
    }
}

#endif
