// The SFPU's reset state and its configuration (SFPCONFIG.md), which is kept for each of the 8 columns of lanes.
#include "emulator/tensix/sfpu/sfpu.h"

#include <string.h>

#include "emulator/common/fma.h"

enum { MACRO_MISC_MASK = 0xfff, IMM16_MASK = 0xffff, PRNG_WARM_UP_STEPS = 32, PRNG_STEPS_WORTH_A_JUMP = 1000 };

// 0.8373, 0, 1, -1, 1/512, -0.67487759 and -0.34484843
static const uint32_t reset_values[PEN_LREG_COUNT] = {
    [PEN_LREG_0_8373] = 0x3f56594b, [PEN_LREG_ONE] = PEN_F32_ONE,   [PEN_LREG_CONST0] = PEN_F32_SIGN | PEN_F32_ONE,
    [PEN_LREG_CONST1] = 0x3b000000, [PEN_LREG_CONST2] = 0xbf2cc4c7, [PEN_LREG_CONST3] = 0xbeb08ff9,
};

// The ISA page gives SFPCONFIG 1/65536 for this register, where ttsim resets it to 1/512.
#define CONST1_DEFAULT 0x37800000U

void pen_sfpu_reset(pen_sfpu *sfpu) {
    memset(sfpu, 0, sizeof *sfpu);
    for (unsigned reg = 0; reg < PEN_LREG_COUNT; reg++)
        for (unsigned lane = 0; lane < PEN_SFPU_LANES; lane++)
            sfpu->lreg[reg][lane] = reg == PEN_LREG_LANE_TIMES_2 ? 2 * lane : reset_values[reg];
    // As on ttsim. The ISA pages start with the flags clear and unused, which enables the same lanes.
    sfpu->conditions.now = (pen_sfpu_condition){.flags = PEN_SFPU_ALL_LANES, .in_use = true};
    sfpu->lanes_plain = true;
    pen_sfpu_update_enabled(sfpu);
}

// The lanes take every second state of one sequence, the last lane first.
void pen_sfpu_seed(pen_sfpu *sfpu, uint32_t seed) {
    sfpu->prng_steps_owed = 0;
    for (unsigned step = 0; step < PRNG_WARM_UP_STEPS; step++)
        seed = PEN_SFPU_PRNG_STEP(seed);
    for (unsigned lane = PEN_SFPU_LANES; lane-- > 0;) {
        seed = PEN_SFPU_PRNG_STEP(seed);
        seed = PEN_SFPU_PRNG_STEP(seed);
        sfpu->prng[lane] = seed;
    }
}

// A step is affine over the bits of a word, so it is known by what it makes of zero and of each single bit.
typedef struct {
    uint32_t of_zero, change_from_bit[32];
} prng_jump;

static uint32_t jump(const prng_jump *steps, uint32_t state) {
    uint32_t result = steps->of_zero;
    for (; state; state &= state - 1)
        result ^= steps->change_from_bit[__builtin_ctz(state)];
    return result;
}

// By repeated squaring, so that one instruction never has to make up for hours of others.
static void jump_prng(pen_sfpu *sfpu, uint64_t count) {
    prng_jump steps = {.of_zero = PEN_SFPU_PRNG_STEP(0U)};
    for (unsigned bit = 0; bit < 32; bit++)
        steps.change_from_bit[bit] = PEN_SFPU_PRNG_STEP(1U << bit) ^ steps.of_zero;
    for (; count > 0; count /= 2) {
        for (unsigned lane = 0; count % 2 && lane < PEN_SFPU_LANES; lane++)
            sfpu->prng[lane] = jump(&steps, sfpu->prng[lane]);
        const prng_jump half = steps;
        steps.of_zero = jump(&half, half.of_zero);
        for (unsigned bit = 0; bit < 32; bit++)
            steps.change_from_bit[bit] = jump(&half, half.change_from_bit[bit]) ^ half.of_zero;
    }
}

void pen_sfpu_settle_prng(pen_sfpu *sfpu) {
    if (sfpu->prng_steps_owed > PRNG_STEPS_WORTH_A_JUMP)
        jump_prng(sfpu, sfpu->prng_steps_owed);
    else
        for (uint64_t step = 0; step < sfpu->prng_steps_owed; step++)
            for (unsigned lane = 0; lane < PEN_SFPU_LANES; lane++)
                sfpu->prng[lane] = PEN_SFPU_PRNG_STEP(sfpu->prng[lane]);
    sfpu->prng_steps_owed = 0;
}

uint32_t pen_sfpu_blocked_columns(const pen_sfpu *sfpu) {
    const uint32_t *blocked = &sfpu->lane_config[PEN_SFPU_LANE_BLOCK_DEST_MOVE];
    if (!(blocked[0] | blocked[1]))
        return 0;
    uint32_t columns = 0;
    for (unsigned column = 0; column < 2 * PEN_SFPU_ROW_LANES; column++)
        columns |= (blocked[column % 2] >> column / 2 & 1) << column;
    return columns;
}

uint32_t pen_sfpu_read_config(const pen_sfpu *sfpu, unsigned index, unsigned lane) {
    if (index <= PEN_SFPU_CONFIG_MACRO_MISC)
        return sfpu->macro_config[index][lane % PEN_SFPU_ROW_LANES];
    uint32_t word = 0;
    if (index == PEN_SFPU_CONFIG_LANE)
        for (unsigned bit = 0; bit < PEN_SFPU_LANE_BITS; bit++)
            word |= (sfpu->lane_config[bit] >> lane & 1) << bit;
    return word;
}

static uint32_t combine(unsigned mod, uint32_t old, uint32_t value) {
    switch (mod & PEN_SFPCONFIG_XOR) {
    case PEN_SFPCONFIG_OR: return old | value;
    case PEN_SFPCONFIG_AND: return old & value;
    case PEN_SFPCONFIG_XOR: return old ^ value;
    default: return value;
    }
}

static void set_lane_config(pen_sfpu *sfpu, unsigned column, uint32_t word) {
    uint32_t lanes = PEN_SFPU_FIRST_COLUMN << column;
    for (unsigned bit = 0; bit < PEN_SFPU_LANE_BITS; bit++)
        sfpu->lane_config[bit] = (sfpu->lane_config[bit] & ~lanes) | (word >> bit & 1 ? lanes : 0);
}

static void set_constant(pen_sfpu *sfpu, unsigned reg, unsigned column, uint32_t value) {
    for (unsigned lane = column; lane < PEN_SFPU_LANES; lane += PEN_SFPU_ROW_LANES)
        sfpu->lreg[reg][lane] = value;
    sfpu->written[reg] |= PEN_SFPU_FIRST_COLUMN << column;
}

static void configure_column(pen_sfpu *sfpu, pen_sfpu_op op, unsigned column) {
    bool immediate = op.mod & PEN_SFPCONFIG_IMM_IS_VALUE && op.vd >= PEN_SFPU_CONFIG_SEQUENCE0;
    uint32_t value = immediate ? op.imm : sfpu->lreg[0][column];
    uint32_t old = pen_sfpu_read_config(sfpu, op.vd, column);
    if (op.vd < PEN_SFPU_CONFIG_MACRO_MISC) {
        sfpu->macro_config[op.vd][column] = value;
    } else if (op.vd == PEN_SFPU_CONFIG_MACRO_MISC) {
        sfpu->macro_config[op.vd][column] = combine(op.mod, old, value) & MACRO_MISC_MASK;
    } else if (op.vd == PEN_SFPU_CONFIG_LANE) {
        set_lane_config(sfpu, column, combine(op.mod, old, value) | (immediate ? old & ~IMM16_MASK : 0));
    } else if (op.vd >= PEN_LREG_CONST0 && op.vd <= PEN_LREG_CONST3) {
        uint32_t usual = op.vd == PEN_LREG_CONST1 ? CONST1_DEFAULT : reset_values[op.vd];
        set_constant(sfpu, op.vd, column, immediate ? usual : value);
    }
}

static void summarise_lane_config(pen_sfpu *sfpu) {
    const uint32_t *config = sfpu->lane_config, first_row = (1U << PEN_SFPU_ROW_LANES) - 1;
    sfpu->masked_rows = 0;
    for (unsigned row = 0; row < PEN_SFPU_ROWS; row++)
        sfpu->masked_rows |= config[PEN_SFPU_LANE_ROW_MASK + row] & first_row << row * PEN_SFPU_ROW_LANES;
    sfpu->lanes_plain = !(config[PEN_SFPU_LANE_FP16_INF] | config[PEN_SFPU_LANE_CAPTURE_DEST_INDEX] |
                          config[PEN_SFPU_LANE_BLOCK_STORE] | config[PEN_SFPU_LANE_BLOCK_LOAD] |
                          config[PEN_SFPU_LANE_LOAD_ODD_COLUMNS] | config[PEN_SFPU_LANE_STORE_ODD_COLUMNS]);
    pen_sfpu_update_enabled(sfpu);
}

void pen_sfpu_configure(pen_sfpu *sfpu, pen_sfpu_op op) {
    const pen_sfpu_condition *now = &sfpu->conditions.now;
    for (unsigned column = 0; column < PEN_SFPU_ROW_LANES; column++) {
        bool selected = !(op.mod & PEN_SFPCONFIG_IMM_IS_LANE_MASK) || op.imm >> 2 * column & 1;
        if (selected && (!now->in_use || now->flags >> column & 1))
            configure_column(sfpu, op, column);
    }
    summarise_lane_config(sfpu);
}
