// Puts into words what a core waits for.
#include <stdio.h>

#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

static int describe_watch(const pen_core *core, const pen_watch *watch, char *text, size_t capacity) {
    const char *place = watch->address < PEN_L1_BYTES ? "L1" : pen_registers_name(watch->address);
    if (watch->word == &core->agent.tile->events || watch->word == &core->agent.tile->array->clock_calls)
        return snprintf(text, capacity, "%s at 0x%x", place, watch->address);
    return snprintf(text, capacity, "%s at 0x%x (now 0x%x)", place, watch->address, watch->value);
}

void pen_core_describe_wait(const pen_core *core, char *text, size_t capacity) {
    if (core->state == PEN_CORE_FAULTED || core->watch_count == 0) {
        snprintf(text, capacity,
                 core->state == PEN_CORE_FAULTED ? "a reset, after a fault" : "a reset, in an endless loop");
        return;
    }
    size_t length = 0;
    for (unsigned i = 0; i < core->watch_count && length < capacity; i++) {
        length += (size_t)snprintf(text + length, capacity - length, "%s", i ? " or " : "");
        if (length < capacity)
            length += (size_t)describe_watch(core, &core->watches[i], text + length, capacity - length);
    }
}

void pen_tile_describe_core(const pen_tile *tile, pen_risc risc, pen_emu_core_state *state) {
    const pen_core *core = &tile->cores[risc];
    *state = (pen_emu_core_state){.x = tile->translated.x, .y = tile->translated.y, .core = core->risc, .pc = core->pc};
    if (tile->paused >> core->risc & 1) {
        snprintf(state->waiting_for, sizeof state->waiting_for, "the debugger to resume it");
        return;
    }
    if (core->state == PEN_CORE_RUNNING || (core->state == PEN_CORE_ASLEEP && pen_core_should_wake(core)))
        return;
    // A TRISC runs ahead of its Tensix thread, so an instruction stalled there is the earlier cause.
    if (core->state == PEN_CORE_ASLEEP && core->risc >= PEN_TRISC0 && tile->tensix &&
        pen_tensix_describe_stall(tile->tensix, core->risc - PEN_TRISC0, &state->pc, state->waiting_for,
                                  sizeof state->waiting_for))
        return;
    pen_core_describe_wait(core, state->waiting_for, sizeof state->waiting_for);
}
