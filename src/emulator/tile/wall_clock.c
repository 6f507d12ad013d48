// With no timing model the wall clock measures nothing. Only reads move it, so its values depend on the program alone.
// A core that reads it again and again from one place is waiting, and its steps grow. So that such a core does not
// time out before the rest of the chip has moved, it gains no more in a clock call than the host asked for, or one
// step.
#include "emulator/tile/array.h"
#include "emulator/tile/registers.h"

enum {
    READ_CYCLES = 16,
    GROWTH = 16,        // a wait overshoots by at most this fraction
    MAX_STEP = 1 << 24, // small beside the wrap of the low half
};

// Each core has its own allowance, or the first that waits would leave none for the others.
static bool may_skip(const pen_tile_array *array, pen_core *core, uint32_t step) {
    if (core->clock_call != array->clock_calls) {
        core->clock_call = array->clock_calls;
        core->clock_allowance = PEN_MAX(array->clock_cycles, step);
    }
    if (core->clock_allowance < step)
        return false;
    core->clock_allowance -= step;
    return true;
}

uint32_t pen_wall_clock_high(const pen_agent *who, const pen_tile *tile) {
    pen_observer *timer = who->bus->timer;
    return (uint32_t)((timer ? timer->clock(timer, who) : tile->wall_clock.cycles) >> 32);
}

pen_access pen_wall_clock_read(const pen_agent *who, pen_tile *tile, uint32_t *value) {
    pen_wall_clock *clock = &tile->wall_clock;
    pen_core *core = who->core;
    uint32_t step = READ_CYCLES;
    pen_observer *timer = who->bus->timer;
    if (timer) {
        clock->cycles = timer->clock(timer, who);
        step = 0;
    } else if (core && who->tile == tile) {
        uint64_t site = core->pc | (uint64_t)core->x[PEN_RV_RA] << 32;
        if (site == core->clock_site) {
            step = PEN_MIN(core->clock_step + core->clock_step / GROWTH + 1, MAX_STEP);
            if (!may_skip(tile->array, core, step)) {
                pen_signal_at_next_call(&who->bus->signals, who);
                return pen_core_block(core, PEN_WALL_CLOCK_LOW, &tile->array->clock_calls);
            }
        }
        core->clock_site = site;
        core->clock_step = step;
    }
    clock->cycles += step;
    clock->latched_high = (uint32_t)(clock->cycles >> 32);
    *value = (uint32_t)clock->cycles;
    return PEN_ACCESS_DONE;
}
