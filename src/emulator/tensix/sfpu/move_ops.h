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
    switch (op.mod) {
    case PEN_SFPLOADI_BF16: LANEWISE(sfpu, op, high); break;
    case PEN_SFPLOADI_FP16: LANEWISE(sfpu, op, pen_widen_fp16_normal(high)); break;
    case PEN_SFPLOADI_UINT16: LANEWISE(sfpu, op, low); break;
    case PEN_SFPLOADI_INT16: LANEWISE(sfpu, op, (vu32)((vi32)high >> 16)); break;
    case PEN_SFPLOADI_UPPER: LANEWISE(sfpu, op, replace_field(high, UINT16_MAX, b)); break;
    default: LANEWISE(sfpu, op, replace_field(b, UINT16_MAX, low));
    }
}

static void move_from_special(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes value;
    if (op.vc == PEN_SFPU_CONFIG_PRNG)
        value = advance_prng(sfpu);
    else
        EACH_LANE(lane) value.lane[lane] = pen_sfpu_read_config(sfpu, op.vc, lane);
    write_lreg(sfpu, op.vd, &value);
}

PEN_INLINE void run_SFPMOV(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod & PEN_SFPMOV_FROM_SPECIAL) {
        move_from_special(sfpu, op);
        return;
    }
    lanes value = read_negated(sfpu, op.vc, op.mod & PEN_SFPMOV_NEGATE);
    write_lanes(sfpu, op.vd, &value, op.mod == PEN_SFPMOV_ALL_LANES ? PEN_SFPU_ALL_LANES : sfpu->enabled);
}

// Only registers below `writable` take their new value.
PEN_INLINE void exchange(pen_sfpu *sfpu, unsigned first, unsigned second, uint32_t mask, unsigned writable) {
    lanes x = read_lreg(sfpu, first), y = read_lreg(sfpu, second);
    if (first < writable)
        write_lanes(sfpu, first, &y, mask);
    if (second < writable)
        write_lanes(sfpu, second, &x, mask);
}

PEN_INLINE void run_SFPSWAP(pen_sfpu *sfpu, pen_sfpu_op op) {
    static const uint32_t vd_takes_minimum[] = {
        [PEN_SFPSWAP_MIN_TO_VD] = 0xffffffff,
        [PEN_SFPSWAP_MIN_ROWS_01] = 0x0000ffff,
        [PEN_SFPSWAP_MIN_ROWS_02] = 0x00ff00ff,
        [PEN_SFPSWAP_MIN_ROWS_03] = 0xff0000ff,
        [PEN_SFPSWAP_MIN_ROW_0] = 0x000000ff,
        [PEN_SFPSWAP_MIN_ROW_1] = 0x0000ff00,
        [PEN_SFPSWAP_MIN_ROW_2] = 0x00ff0000,
        [PEN_SFPSWAP_MIN_ROW_3] = 0xff000000,
        [PEN_SFPSWAP_MAX_TO_VD] = 0,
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
static lanes shift_rows(const uint32_t *source, bool rotate) {
    lanes result;
    for (unsigned first = 0; first < PEN_SFPU_LANES; first += PEN_SFPU_ROW_LANES) {
        result.lane[first] = rotate ? source[first + PEN_SFPU_ROW_LANES - 1] : 0;
        memcpy(&result.lane[first + 1], &source[first], (PEN_SFPU_ROW_LANES - 1) * sizeof(uint32_t));
    }
    return result;
}

// The first group moves down one register.
static void copy4(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes last = splat(0);
    if (op.mod == PEN_SFPSHFT2_ROTATE_AND_COPY4)
        last = shift_rows(sfpu->lreg[op.vc], true);
    else if (op.mod == PEN_SFPSHFT2_CHAINED_COPY4)
        memcpy(last.lane, &sfpu->lreg[0][PEN_SFPU_ROW_LANES], sizeof last - PEN_SFPU_ROW_LANES * sizeof(uint32_t));
    for (unsigned reg = 0; reg < GROUP; reg++) {
        lanes value = reg + 1 < GROUP ? read_lreg(sfpu, reg + 1) : last;
        write_lreg(sfpu, reg, &value);
    }
}

static void run_SFPSHFT2(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod == PEN_SFPSHFT2_SHIFT_BY_VC) {
        LANEWISE(sfpu, op, shift(b, c, false));
    } else if (op.mod == PEN_SFPSHFT2_SHIFT_BY_IMM) {
        LANEWISE(sfpu, op, shift(b, signed_imm12(op), false));
    } else if (op.mod == PEN_SFPSHFT2_ROTATE_LANES || op.mod == PEN_SFPSHFT2_SHIFT_LANES) {
        lanes value = shift_rows(sfpu->lreg[op.vc], op.mod == PEN_SFPSHFT2_ROTATE_LANES);
        write_lreg(sfpu, op.vd, &value);
    } else {
        copy4(sfpu, op);
    }
}

#endif
