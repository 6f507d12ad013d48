// What the loops that take a core an instruction at a time have in common.
#ifndef PEN_EMULATOR_RISCV_STEPPING_H
#define PEN_EMULATOR_RISCV_STEPPING_H

#include "emulator/bus/observer.h"
#include "emulator/riscv/memory.h"

static inline bool pen_core_has_valid_pc(const pen_core *core) {
    return pen_rotate_right(core->pc, 2) < PEN_L1_BYTES / 4;
}

// The instruction at the core's pc if its page is mapped, or NULL. This does not read the instruction itself.
static inline const pen_rv_op *pen_core_find_op(const pen_core *core) {
    return pen_core_has_valid_pc(core) ? pen_code_find(core->code_cache->arena, core->code, core->pc) : NULL;
}

// pen_core_fetch, but quick if the instruction follows `last`, which may be NULL.
static inline const pen_rv_op *pen_core_fetch_after(pen_core *core, const pen_rv_op *last) {
    bool follows =
        last && last[1].opcode < PEN_RV_UNKNOWN && last[1].pc == core->pc && pen_code_is_mapped(core->code, core->pc);
    return follows ? last + 1 : pen_core_fetch(core);
}

// As observers are told it.
static inline uint32_t pen_core_address_of(const pen_core *core, const pen_rv_op *op) {
#define ACCESS(name, type) case PEN_RV_##name:
    switch (op->opcode) {
        PEN_RV_LOADS(ACCESS)
        PEN_RV_STORES(ACCESS)
    case PEN_RV_FLW:
    case PEN_RV_FSW: return core->x[op->rs1] + op->imm;
    case PEN_RV_AMOADD_W ... PEN_RV_AMOSWAP_W: return core->x[op->rs1];
    case PEN_RV_TENSIX: return PEN_INSTRN_BUF_BASE;
    default: return PEN_NO_ADDRESS;
    }
#undef ACCESS
}

// Whether `op` has just taken the core back to the top of a polling loop.
static inline bool pen_core_polls_again(const pen_core *core, const pen_rv_op *op) {
    return op->fuel == PEN_RV_POLL_FUEL && core->pc == op->imm;
}

#endif
