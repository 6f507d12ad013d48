// Pushing Tensix instructions, and the synchronisation and configuration that every unit needs.
#ifndef PEN_LIB_TENSIX_H
#define PEN_LIB_TENSIX_H

#include "device/lib/bottleneck.h"
#include "device/lib/clock.h"
#include "hw/tensix_config.h"
#include "hw/tensix_isa.h"

// The general registers that the library keeps for itself, and the first of those that it leaves to kernels.
enum { PEN_GPR_CONFIG, PEN_GPR_COUNT, PEN_GPR_MUTEXES, PEN_GPR_FIRST_FREE = 8 };

// Pushes an instruction on this TRISC's thread: inline if it is a constant, else by a store. ttsim holds back only
// inline pushes when its queue fills, so a loop should have at least one.
PEN_INLINE void pen_push(uint32_t instruction) {
    if (PEN_STANDS_IN)
        instruction = pen_stand_in(instruction);
    if (__builtin_constant_p(instruction))
        __asm__ volatile(".word %0" ::"i"(instruction << 2 | instruction >> 30));
    else
        PEN_WORD(PEN_INSTRN_BUF_BASE) = instruction;
}

#define PEN_PUSH(name, ...) pen_push(PEN_INSN(name, __VA_ARGS__))

// Holds back this thread at its next instruction for a unit in `block`, until `conditions` are met.
PEN_INLINE void pen_stall(uint32_t block, uint32_t conditions) {
    PEN_PUSH(STALLWAIT, .block = block, .conditions = conditions);
}

// ISA: ManualTTSync.
PEN_INLINE void pen_await_check(uint32_t offset) {
    PEN_WORD(PEN_PC_BUF_BASE + offset) = 0;
    pen_load_now(PEN_PC_BUF_BASE + offset);
}

// Return once all that this core pushed has finished, or has passed the MOP expander.
PEN_INLINE void pen_tensix_sync(void) {
    pen_await_check(PEN_PC_BUF_TENSIX_SYNC);
}
PEN_INLINE void pen_mop_sync(void) {
    pen_await_check(PEN_PC_BUF_MOP_SYNC);
}

// See bottleneck.h.
PEN_INLINE void pen_inject_delay(void) {
    if (PEN_DELAY) {
        pen_tensix_sync();
        pen_sleep(PEN_DELAY);
    }
}

// Posts or takes a semaphore once the units in `conditions` have drained.
PEN_INLINE void pen_tensix_post(uint32_t semaphore, uint32_t conditions) {
    pen_stall(PEN_BLOCK_ALL, conditions);
    PEN_PUSH(SEMPOST, .sems = 1u << semaphore);
}

PEN_INLINE void pen_tensix_take(uint32_t semaphore, uint32_t conditions) {
    if (conditions)
        pen_stall(PEN_BLOCK_ALL, conditions);
    PEN_PUSH(SEMGET, .sems = 1u << semaphore);
}

// `condition` is PEN_WHILE_ZERO or PEN_WHILE_MAX.
PEN_INLINE void pen_tensix_wait(uint32_t semaphore, uint32_t condition) {
    PEN_PUSH(SEMWAIT, .sems = 1u << semaphore, .conditions = condition, .block = PEN_BLOCK_ALL);
}

// Configuration is written by instructions, and so stays in order with the thread's work. A caller that changes what
// a running unit reads first stalls PEN_BLOCK_CONFIG until that unit has drained.

// Writes the whole word that `field` lies in.
PEN_INLINE void pen_config_write(pen_config_field field, uint32_t word) {
    PEN_PUSH(SETDMAREG, .half_reg = 2 * PEN_GPR_CONFIG, .value = word);
    PEN_PUSH(SETDMAREG, .half_reg = 2 * PEN_GPR_CONFIG + 1, .value = word >> 16);
    pen_stall(PEN_BLOCK_CONFIG, PEN_WAIT_THCON);
    PEN_PUSH(WRCFG, .index = PEN_CFG_WORD(field), .reg = PEN_GPR_CONFIG);
    PEN_PUSH(NOP); // the next instruction may not use the word yet (ISA: WRCFG)
}

// Changes the bits of `mask` in the word that `field` lies in, a byte at a time. Other threads' bits are safe.
PEN_INLINE void pen_config_modify(pen_config_field field, uint32_t mask, uint32_t word) {
#pragma unroll
    for (uint32_t byte = 0; byte < 4; byte++)
        if (mask >> 8 * byte & 0xFF)
            pen_push(
                PEN_INSN(RMWCIB0, .index = PEN_CFG_WORD(field), .mask = mask >> 8 * byte, .value = word >> 8 * byte) +
                (byte << PEN_OPCODE_SHIFT));
}

PEN_INLINE void pen_config_set(pen_config_field field, uint32_t value) {
    pen_config_modify(field, PEN_CFG_MASK(field), PEN_CFG_PLACE(field, value));
}

// Points an unpacker or the packer at L1. They count in units of 16 bytes and skip one, for a header that we lack.
// Both latch the address when a transfer starts, so it may change under a running one.
PEN_INLINE void pen_config_address(pen_config_field field, uint32_t address) {
    pen_config_modify(field, 0xFFFFFF, address / PEN_L1_UNIT - 1);
}

// Writes the whole word of this thread's configuration that `field` lies in.
PEN_INLINE void pen_thread_write(pen_config_field field, uint32_t word) {
    PEN_PUSH(SETC16, .index = PEN_CFG_WORD(field), .value = word);
}

#endif
