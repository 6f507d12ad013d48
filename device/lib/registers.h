// A TRISC's direct access to its thread's general registers, to the configuration and to the SFPU's random numbers.
#ifndef PEN_LIB_REGISTERS_H
#define PEN_LIB_REGISTERS_H

#include "device/lib/sfpu.h"

// Each thread has 64, of which those from PEN_GPR_FIRST_FREE on are the kernel's. Both calls wait for all that the
// thread was given before, and a write is seen by all that it is given afterwards.
PEN_INLINE uint32_t pen_gpr_read(uint32_t index) {
    pen_tensix_sync();
    return pen_load_now(PEN_REGFILE_BASE + 4 * index);
}

PEN_INLINE void pen_gpr_write(uint32_t index, uint32_t value) {
    pen_tensix_sync();
    PEN_WORD(PEN_REGFILE_BASE + 4 * index) = value;
    pen_load_now(PEN_REGFILE_BASE + 4 * index);
}

// The value of one field, once the thread's earlier instructions have finished.
PEN_INLINE uint32_t pen_config_read(pen_config_field field) {
    PEN_PUSH(RDCFG, .index = PEN_CFG_WORD(field), .reg = PEN_GPR_CONFIG);
    return PEN_CFG_EXTRACT(field, pen_gpr_read(PEN_GPR_CONFIG));
}

// Chooses which of the two banks of configuration this thread's instructions read and write. The library sets up bank
// 0, and every step starts with it.
PEN_INLINE void pen_config_select(uint32_t bank) {
    PEN_HAS_TRAIT(UNSETTLES);
    pen_thread_write(PEN_THD_STATE_ID, bank);
}

// Seeds the 32 lanes' generators. The seed takes some 1,800 cycles to reach them all (ISA: BackendConfiguration).
PEN_INLINE void pen_sfpu_seed(uint32_t seed) {
    enum { SETTLING_CYCLES = 2000 };
    pen_stall(PEN_BLOCK_ALL, PEN_WAIT_SFPU);
    pen_config_write(PEN_CFG_PRNG_SEED, seed);
    for (uint32_t cycle = 0; cycle < SETTLING_CYCLES; cycle++)
        PEN_PUSH(SFPNOP);
}

// 32 bits for each lane from a shift register: cheap, but successive draws share 31 of them.
PEN_INLINE void pen_sfpu_random_bits(pen_vreg to) {
    PEN_PUSH(SFPMOV, .vd = to, .vc = PEN_SFPU_CONFIG_PRNG, .mod1 = PEN_SFPMOV_FROM_SPECIAL);
}

#endif
