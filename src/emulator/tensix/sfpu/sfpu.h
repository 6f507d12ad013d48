// The state of the vector unit (SFPU). A "lane mask" has one bit for each of the 32 lanes.
#ifndef PEN_EMULATOR_SFPU_H
#define PEN_EMULATOR_SFPU_H

#include <stdbool.h>
#include <stdint.h>

#include "hw/tensix_sfpu.h"

#define PEN_SFPU_ALL_LANES 0xffffffffU
#define PEN_SFPU_FIRST_COLUMN 0x01010101U // times a mask of the 8 columns, the lane mask of those columns

// An instruction's operands, whatever its layout. SFPLOADMACRO makes combinations that no instruction word can hold.
typedef struct {
    uint8_t opcode, vb, vc;
    union {
        uint8_t va, vd_hi;
    };
    union {
        uint8_t vd, vd_lo;
    };
    union {
        uint8_t use_imm5, macro;
    };
    union {
        uint8_t mod, mod0, mod1;
    };
    union {
        uint8_t addr_mod, rounding, mod1_mirror;
    };
    union {
        uint16_t imm, imm1, imm2, imm5, imm8, imm9, imm10, imm12, imm16;
    };
} pen_sfpu_op;

// SFPENCC sets `in_use` for all lanes at once, so one bool serves.
typedef struct {
    uint32_t flags;
    bool in_use;
} pen_sfpu_condition;

typedef struct {
    pen_sfpu_condition now, stack[PEN_SFPU_FLAG_STACK_DEPTH];
    uint32_t depth;
} pen_sfpu_conditions;

// The sub-units, in the order of the bytes of a macro's sequence word.
typedef enum { PEN_SFPU_SIMPLE, PEN_SFPU_MAD, PEN_SFPU_ROUND, PEN_SFPU_STORE, PEN_SFPU_LOAD } pen_sfpu_unit;
enum { PEN_SFPU_MACRO_UNITS = PEN_SFPU_LOAD, PEN_SFPU_MACRO_DELAYS = 8 };

// Register writes that have been computed and are not yet visible.
typedef struct {
    uint32_t lanes[PEN_LREG_COUNT];
    uint32_t value[PEN_LREG_COUNT][PEN_SFPU_LANES];
} pen_sfpu_writes;

typedef struct {
    uint8_t delays;             // bit n: op[n] runs in n cycles
    uint8_t count_instructions; // bit n: op[n] counts instructions instead of cycles
    pen_sfpu_op op[PEN_SFPU_MACRO_DELAYS];
} pen_sfpu_queue;

// What SFPLOADMACRO has left for later cycles.
typedef struct {
    pen_sfpu_queue queue[PEN_SFPU_MACRO_UNITS];
    pen_sfpu_writes late; // of the MAD sub-unit, which takes two cycles
    bool late_pending, swap_was_issued;
    unsigned thread;                       // that issued the last instruction
    void (*handlers[UINT8_MAX + 1])(void); // the coprocessor's own, while the schedule's stand in for them
} pen_sfpu_schedule;

typedef struct pen_sfpu_routines pen_sfpu_routines;

typedef struct {
    _Alignas(64) uint32_t lreg[PEN_LREG_COUNT][PEN_SFPU_LANES];
    uint32_t prng[PEN_SFPU_LANES];
    uint64_t prng_steps_owed; // by every lane; see pen_sfpu_settle_prng
    uint32_t enabled;         // the lane mask that follows from `conditions` and the row mask
    bool busy;                // `schedule` holds something
    bool lanes_plain;         // no lane configuration bit changes loads or stores
    pen_sfpu_conditions conditions;
    uint32_t masked_rows;                     // the lane mask of the ROW_MASK bits
    uint32_t lane_config[PEN_SFPU_LANE_BITS]; // a lane mask for each bit
    uint32_t written[PEN_LREG_COUNT];         // lane masks, of the writes made while `busy`
    uint32_t macro_config[PEN_SFPU_CONFIG_MACRO_MISC + 1][PEN_SFPU_ROW_LANES];
    const pen_sfpu_routines *routines;
    pen_sfpu_schedule schedule;
} pen_sfpu;

void pen_sfpu_reset(pen_sfpu *sfpu);

// A write to the PRNG_SEED configuration word.
void pen_sfpu_seed(pen_sfpu *sfpu, uint32_t seed);

// Brings `prng` up to date. Most instructions that advance it never look at it, and only count their steps.
void pen_sfpu_settle_prng(pen_sfpu *sfpu);

// A bit for each of Dest's 16 columns that MOVA2D, MOVB2D, MOVD2A and MOVD2B must leave alone.
uint32_t pen_sfpu_blocked_columns(const pen_sfpu *sfpu);

// SFPCONFIG, and the word that SFPMOV's FROM_SPECIAL mode reads in one lane from anything but the PRNG.
void pen_sfpu_configure(pen_sfpu *sfpu, pen_sfpu_op op);
uint32_t pen_sfpu_read_config(const pen_sfpu *sfpu, unsigned index, unsigned lane);

// One step of the PRNG (VectorUnit.md), for a word or a vector of words: a shift register with four taps.
#define PEN_SFPU_PRNG_STEP(x) (~((x) >> 31 ^ (x) >> 21 ^ (x) >> 1 ^ (x)) << 31 | (x) >> 1)

// To be called after each change to `conditions.now` or `masked_rows`.
static inline void pen_sfpu_update_enabled(pen_sfpu *sfpu) {
    const pen_sfpu_condition *now = &sfpu->conditions.now;
    sfpu->enabled = (now->in_use ? now->flags : PEN_SFPU_ALL_LANES) & ~sfpu->masked_rows;
}

#endif
