// A core whose loop reads unchanged memory and ends where it began would repeat for ever, so it need not run until one
// of those words changes. That is checked by running the loop once, whatever its shape.
#include <string.h>

#include "emulator/bus/bus.h"
#include "emulator/riscv/core.h"

enum { MAX_LOOP_INSTRUCTIONS = 96 };

static bool local_ram_is_as_before(const pen_trace *trace) {
    for (unsigned i = 0; i < trace->local_count; i++)
        if (*trace->local_writes[i].word != trace->local_writes[i].value)
            return false;
    return true;
}

// A seeded chip stops a core anywhere in its loop. Stepping on to the loop's top gives all such cores one pc in
// reports.
static void go_round_to(pen_core *core, uint32_t pc, pen_trace *trace) {
    for (unsigned steps = 0; steps < MAX_LOOP_INSTRUCTIONS && core->pc != pc; steps++)
        pen_core_step(core, trace);
}

void pen_core_try_to_sleep(pen_core *core) {
    uint32_t start = core->pc, lowest = start, before[PEN_RV_REGISTERS];
    memcpy(before, core->x, sizeof before);
    pen_trace trace;
    pen_trace_start(&trace);
    // A function that the loop calls twice passes `start` once with other registers.
    for (unsigned steps = 0, passes = 0; steps < MAX_LOOP_INSTRUCTIONS && passes < 2; steps++) {
        if (pen_core_step(core, &trace) != PEN_ACCESS_DONE || trace.had_effect)
            return;
        lowest = PEN_MIN(lowest, core->pc);
        if (core->pc != start)
            continue;
        if (memcmp(before, core->x, sizeof before) == 0 && local_ram_is_as_before(&trace)) {
            if (core->agent.bus->reorderer)
                go_round_to(core, lowest, &trace);
            for (unsigned i = 0; i < trace.watch_count; i++)
                core->watches[i] = trace.watches[i];
            core->watch_count = (uint8_t)trace.watch_count;
            core->state = PEN_CORE_ASLEEP;
            return;
        }
        passes++;
    }
}

pen_access pen_core_block(pen_core *core, uint32_t address, const pen_word *word) {
    core->watches[0] = (pen_watch){word, *word, address};
    core->watch_count = 1;
    core->state = PEN_CORE_ASLEEP;
    return PEN_ACCESS_BLOCKED;
}
