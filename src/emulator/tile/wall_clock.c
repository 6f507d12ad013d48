// With no timing model the wall clock measures nothing. Only reads move it, so its values depend on the program alone.
// A core that reads it again and again from one place is waiting, and its steps grow. So that such a core does not
// time out before the rest of the chip has moved, it gains no more in a clock call than the host asked for, or one
// step.
#include "emulator/chip.h"

enum {
    READ_CYCLES = 16,
    GROWTH = 16,        // a wait overshoots by at most this fraction
    MAX_STEP = 1 << 24, // small beside the wrap of the low half
};

static bool may_skip(const pen_emu *emu, pen_wall_clock *clock, uint32_t step) {
    if (clock->call != emu->clock_calls) {
        clock->call = emu->clock_calls;
        clock->allowance = PEN_MAX(emu->clock_cycles, step);
    }
    if (clock->allowance < step)
        return false;
    clock->allowance -= step;
    return true;
}

uint32_t pen_wall_clock_high(const pen_agent *who, const pen_tile *tile) {
    return (uint32_t)((who->emu->timing ? pen_timing_clock(who->emu->timing, who) : tile->wall_clock.cycles) >> 32);
}

pen_access pen_wall_clock_read(const pen_agent *who, pen_tile *tile, uint32_t *value) {
    pen_wall_clock *clock = &tile->wall_clock;
    pen_core *core = who->core;
    uint32_t step = READ_CYCLES;
    if (who->emu->timing) {
        clock->cycles = pen_timing_clock(who->emu->timing, who);
        step = 0;
    } else if (core && who->tile == tile) {
        uint64_t site = core->pc | (uint64_t)core->x[PEN_RV_RA] << 32;
        if (site == core->clock_site) {
            step = PEN_MIN(core->clock_step + core->clock_step / GROWTH + 1, MAX_STEP);
            if (!may_skip(who->emu, clock, step)) {
                pen_scheduler_nap(tile);
                return pen_core_block(core, PEN_WALL_CLOCK_LOW, &who->emu->clock_calls);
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
