#include "emulator/chip.h"
#include "emulator/riscv/fast.h"
#include "hw/tensix_isa.h"

static pen_stop stop_to_step(pen_core *core, const pen_rv_op *op) {
    core->pc = op->pc;
    return PEN_STOP_TO_STEP;
}

pen_stop pen_fast_load(pen_core *core, const pen_rv_op *op, uint32_t address) {
    const pen_word *word = pen_registers_counter(core->agent.tile, address);
    if (!word)
        return stop_to_step(core, op);
    core->fuel -= PEN_FUEL_POLL;
    core->x[op->rd] = pen_shared_load(word);
    return PEN_GO_ON;
}

static pen_stop push(pen_core *core, const pen_rv_op *op, uint32_t instruction) {
    pen_tensix *tensix = core->agent.tile->tensix;
    if (core->risc < PEN_TRISC0 || !tensix || !pen_tensix_push(tensix, core->risc - PEN_TRISC0, instruction, op->pc))
        return stop_to_step(core, op);
    core->fuel -= pen_opcode(instruction) == PEN_OP_MOP ? PEN_FUEL_MOP : 1;
    return PEN_GO_ON;
}

pen_stop pen_fast_push(pen_core *core, const pen_rv_op *op, uint32_t address) {
    (void)address;
    return push(core, op, op->imm);
}

static __attribute__((noinline)) pen_stop store_with_effect(pen_core *core, const pen_rv_op *op, uint32_t address) {
    if (address == PEN_INSTRN_BUF_BASE)
        return push(core, op, core->x[op->rs2]);
    core->pc = op->pc;
    pen_access result = pen_registers_store(&core->agent, address, 4, core->x[op->rs2]);
    return result == PEN_ACCESS_DONE && core->state == PEN_CORE_RUNNING ? PEN_GO_ON : PEN_STOP_FOR_NOW;
}

pen_stop pen_fast_store(pen_core *core, const pen_rv_op *op, uint32_t address) {
    uint32_t *plain = pen_niu_request_register(core->agent.tile->nius, address);
    if (!plain)
        return store_with_effect(core, op, address);
    *plain = core->x[op->rs2];
    return PEN_GO_ON;
}

pen_stop pen_fast_show(pen_core *core, const pen_rv_op *op, uint32_t address) {
    core->pc = op->pc + 4;
    PEN_OBSERVE(core->agent.emu, retired, core, op, address);
    return core->gives_way ? PEN_STOP_FOR_NOW : PEN_GO_ON;
}

pen_stop pen_fast_observed(pen_core *core, const pen_rv_op *op, uint32_t address) {
    core->pc = op->pc;
    PEN_OBSERVE(core->agent.emu, starting, core, op, address);
    pen_stop reason = op->opcode == PEN_RV_LW   ? pen_fast_load(core, op, address)
                      : op->opcode == PEN_RV_SW ? pen_fast_store(core, op, address)
                                                : pen_fast_push(core, op, address);
    return reason == PEN_GO_ON ? pen_fast_show(core, op, address) : reason;
}

static bool step(pen_core *core) {
    pen_trace ignored;
    pen_trace_start(&ignored);
    return pen_core_step(core, &ignored) == PEN_ACCESS_DONE && !core->gives_way;
}

static pen_stop run_fast(pen_core *core) {
    const pen_translator *translator = &core->agent.emu->code.translator;
    if (PEN_UNLIKELY(core->agent.emu->observers) && !translator->observed)
        return pen_core_step_observed(core) ? PEN_STOP_TO_SLEEP : PEN_STOP_FOR_NOW;
    const pen_rv_op *op = pen_core_fetch(core);
    if (!op)
        return PEN_STOP_TO_STEP;
    if (!translator->text)
        return pen_interpret(core, op);
    unsigned index = core->pc % PEN_CODE_PAGE_BYTES / 4;
    return translator->enter(core, ((const pen_code_page *)(op - index))->entries[index]);
}

int32_t pen_core_run(pen_core *core) {
    core->fuel = PEN_FUEL_QUANTUM;
    core->gives_way = false;
    while (core->state == PEN_CORE_RUNNING && core->fuel > 0) {
        pen_stop reason = run_fast(core);
        if (reason == PEN_STOP_FOR_NOW || (reason == PEN_STOP_TO_STEP && !step(core)))
            break;
        if (core->state == PEN_CORE_RUNNING && (reason == PEN_STOP_TO_SLEEP || core->fuel <= 0))
            pen_core_try_to_sleep(core);
    }
    return PEN_FUEL_QUANTUM - core->fuel;
}
