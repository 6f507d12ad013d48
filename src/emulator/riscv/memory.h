// A core's way to its two RAMs, L1 and local. Whatever executes RISC-V code goes through it: step.c, the
// interpreter, the cycle model and the checker's look-ahead. Translated code does pen_core_find_ram and
// pen_core_holds_code in x86 instructions, and stops for step.c wherever they would refuse.
#ifndef PEN_EMULATOR_RISCV_MEMORY_H
#define PEN_EMULATOR_RISCV_MEMORY_H

#include "emulator/riscv/code.h"
#include "emulator/riscv/integer.h"

static inline bool pen_core_is_local(const pen_core *core, uint32_t address) {
    return address - PEN_LOCAL_BASE < core->local_bytes;
}

// Whether an access of 1, 2 or 4 bytes is aligned and ends by `limit`, in one comparison.
static inline bool pen_access_fits(uint32_t offset, unsigned bytes, uint32_t limit) {
    return pen_rotate_right(offset, bytes / 2) < limit / bytes;
}

// False unless such an access is to RAM, and aligned.
static inline bool pen_core_find_ram(const pen_core *core, uint32_t address, unsigned bytes, uint8_t **place) {
    if (pen_access_fits(address - PEN_LOCAL_BASE, bytes, core->local_bytes))
        *place = core->local + (address - PEN_LOCAL_BASE);
    else if (pen_access_fits(address, bytes, PEN_L1_BYTES))
        *place = core->l1 + address;
    else
        return false;
    return true;
}

typedef uint16_t __attribute__((may_alias)) pen_half_word;

// These two are whole accesses, since other host threads reach L1 too. A load is zero-extended.
static inline uint32_t pen_ram_load(const uint8_t *place, unsigned bytes) {
    return bytes == 4   ? pen_shared_load((const pen_word *)place)
           : bytes == 2 ? pen_shared_load((const pen_half_word *)place)
                        : pen_shared_load(place);
}

static inline void pen_ram_store(uint8_t *place, unsigned bytes, uint32_t value) {
    if (bytes == 4)
        pen_shared_store((pen_word *)place, value);
    else if (bytes == 2)
        pen_shared_store((pen_half_word *)place, (uint16_t)value);
    else
        pen_shared_store(place, (uint8_t)value);
}

// Whether a store to RAM at `address` needs pen_core_store_ram, since it may change decoded instructions.
static inline bool pen_core_holds_code(const pen_core *core, uint32_t address) {
    return address < PEN_L1_BYTES && pen_code_is_mapped(core->code, address);
}

// Stores to the `place` of `address`, and unmaps any code there. False if the bytes had that value already.
static inline bool pen_core_store_ram(const pen_core *core, uint32_t address, uint8_t *place, unsigned bytes,
                                      uint32_t value) {
    if ((pen_ram_load(place, bytes) ^ value) << (32 - 8 * bytes) == 0)
        return false;
    pen_ram_store(place, bytes, value);
    if (address < PEN_L1_BYTES)
        pen_code_written(core->code, address, bytes);
    return true;
}

#endif
