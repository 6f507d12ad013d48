// What a tile does for its cores. The commonest register accesses have handlers of their own, for the fast paths.
#include "emulator/tile/registers.h"
#include "hw/tensix_isa.h"

static pen_stop stop_to_step(pen_core *core, const pen_rv_op *op) {
    core->pc = op->pc;
    return PEN_STOP_TO_STEP;
}

static pen_stop fast_load(pen_core *core, const pen_rv_op *op, uint32_t address) {
    const pen_word *word = pen_registers_counter(core->agent.tile, address);
    if (!word)
        return stop_to_step(core, op);
    core->fuel -= PEN_FUEL_POLL;
    core->x[op->rd] = pen_shared_load(word);
    return PEN_GO_ON;
}

static inline pen_stop push(pen_core *core, const pen_rv_op *op, uint32_t instruction) {
    pen_tensix *tensix = core->agent.tile->tensix;
    if (core->risc < PEN_TRISC0 || !tensix || !pen_tensix_push(tensix, core->risc - PEN_TRISC0, instruction, op->pc))
        return stop_to_step(core, op);
    core->fuel -= pen_opcode(instruction) == PEN_OP_MOP ? PEN_FUEL_MOP : 1;
    return PEN_GO_ON;
}

static pen_stop fast_push(pen_core *core, const pen_rv_op *op, uint32_t address) {
    (void)address;
    return push(core, op, op->imm);
}

static pen_stop fast_pushes(pen_core *core, const pen_rv_op *op, uint32_t count) {
    pen_stop reason = PEN_GO_ON;
    for (const pen_rv_op *end = op + count; op != end && reason == PEN_GO_ON; op++)
        reason = push(core, op, op->imm);
    return reason;
}

static __attribute__((noinline)) pen_stop store_with_effect(pen_core *core, const pen_rv_op *op, uint32_t address) {
    if (address == PEN_INSTRN_BUF_BASE)
        return push(core, op, core->x[op->rs2]);
    core->pc = op->pc;
    pen_access result = pen_registers_store(&core->agent, address, 4, core->x[op->rs2]);
    return result == PEN_ACCESS_DONE && core->state == PEN_CORE_RUNNING ? PEN_GO_ON : PEN_STOP_FOR_NOW;
}

static pen_stop fast_store(pen_core *core, const pen_rv_op *op, uint32_t address) {
    uint32_t *plain = pen_niu_request_register(core->agent.tile->nius, address);
    if (!plain)
        return store_with_effect(core, op, address);
    *plain = core->x[op->rs2];
    return PEN_GO_ON;
}

const pen_core_port pen_tile_core_port = {
    .load = pen_registers_load,
    .store = pen_registers_store,
    .fast_load = fast_load,
    .fast_store = fast_store,
    .fast_push = fast_push,
    .fast_pushes = fast_pushes,
    .read_clock = pen_wall_clock_read,
    .clock_high = pen_wall_clock_high,
    .ecall = pen_semihost,
};
