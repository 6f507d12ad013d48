// Runs a core by the fastest path that can take its next instruction.
#include "emulator/bus/observer.h"
#include "emulator/riscv/code.h"
#include "emulator/riscv/fast.h"
#include "emulator/riscv/stepping.h"

pen_stop pen_fast_show(pen_core *core, const pen_rv_op *op, uint32_t address) {
    core->pc = op->pc + 4;
    PEN_OBSERVE(core->agent.bus, retired, core, op, address);
    return core->gives_way ? PEN_STOP_FOR_NOW : PEN_GO_ON;
}

pen_stop pen_fast_observed(pen_core *core, const pen_rv_op *op, uint32_t address) {
    core->pc = op->pc;
    PEN_OBSERVE(core->agent.bus, starting, core, op, address);
    pen_stop reason = op->opcode == PEN_RV_LW   ? core->port->fast_load(core, op, address)
                      : op->opcode == PEN_RV_SW ? core->port->fast_store(core, op, address)
                                                : core->port->fast_push(core, op, address);
    return reason == PEN_GO_ON ? pen_fast_show(core, op, address) : reason;
}

static bool step(pen_core *core) {
    pen_trace ignored;
    pen_trace_start(&ignored);
    return pen_core_step(core, &ignored) == PEN_ACCESS_DONE && !core->gives_way;
}

static pen_stop run_fast(pen_core *core) {
    const pen_translator *translator = &core->code_cache->translator;
    if (PEN_UNLIKELY(core->agent.bus->observers) && !translator->observed)
        return pen_core_step_observed(core) ? PEN_STOP_TO_SLEEP : PEN_STOP_FOR_NOW;
    const pen_rv_op *op = pen_core_find_op(core); // one that was left undecoded stops to step, which decodes it
    if (!op && !(op = pen_core_fetch(core)))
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
