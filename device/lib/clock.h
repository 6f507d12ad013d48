// The tile's wall clock, which counts cycles.
#ifndef PEN_LIB_CLOCK_H
#define PEN_LIB_CLOCK_H

#include "device/lib/core.h"

// The latch for the high half is shared by all the tile's cores, so this reads round it (ISA: DebugTimestamper).
PEN_INLINE uint64_t pen_clock(void) {
    uint32_t high, low;
    do {
        high = PEN_WORD(PEN_WALL_CLOCK_HIGH);
        low = PEN_WORD(PEN_WALL_CLOCK_LOW);
    } while (high != PEN_WORD(PEN_WALL_CLOCK_HIGH));
    return (uint64_t)high << 32 | low;
}

// False if a stop request came first.
PEN_INLINE bool pen_sleep_until(uint64_t clock) {
    return PEN_WAIT_UNTIL(pen_clock() >= clock);
}

PEN_INLINE bool pen_sleep(uint32_t cycles) {
    return pen_sleep_until(pen_clock() + cycles);
}

#endif
