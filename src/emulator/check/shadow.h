// A time for each byte of a memory, kept for 16 or 256 bytes at once where they agree.
#ifndef PEN_EMULATOR_CHECK_SHADOW_H
#define PEN_EMULATOR_CHECK_SHADOW_H

#include "emulator/check/order.h"

// A time at one level stands for PEN_SHADOW_FAN of the level before, unless it is PEN_SPLIT.
typedef enum { PEN_BY_BYTE, PEN_BY_GRANULE, PEN_BY_BLOCK, PEN_SHADOW_LEVELS } pen_shadow_level;
enum { PEN_SHADOW_FAN_BITS = 4, PEN_SHADOW_FAN = 1 << PEN_SHADOW_FAN_BITS, PEN_SPLIT = -1 };
#define PEN_SHADOW_SHIFT(level) ((level)*PEN_SHADOW_FAN_BITS)

// All start as zeros. The first levels may be NULL: a time that is given to any byte then goes to its neighbours too.
typedef struct {
    pen_time *levels[PEN_SHADOW_LEVELS];
} pen_shadow;

void pen_shadow_fill(const pen_shadow *shadow, uint32_t address, uint32_t bytes, pen_time time);

// The time at `*address`, which moves past bytes that have the same: at least one, and perhaps beyond `end`.
pen_time pen_shadow_next(const pen_shadow *shadow, uint32_t *address, uint32_t end);

// The rest is for what a core accesses: 1, 2 or 4 bytes, aligned.

static inline pen_time *pen_shadow_slot(const pen_shadow *shadow, pen_shadow_level level, uint32_t address) {
    return &shadow->levels[level][address >> PEN_SHADOW_SHIFT(level)];
}

// PEN_SPLIT if the bytes differ.
static inline pen_time pen_shadow_get(const pen_shadow *shadow, uint32_t address, uint32_t bytes) {
    pen_time time = *pen_shadow_slot(shadow, PEN_BY_BLOCK, address);
    if (time == PEN_SPLIT)
        time = *pen_shadow_slot(shadow, PEN_BY_GRANULE, address);
    if (time != PEN_SPLIT)
        return time;
    const pen_time *times = pen_shadow_slot(shadow, PEN_BY_BYTE, address);
    uint32_t half = bytes / 2;
    return (times[0] ^ times[half / 2]) | (times[0] ^ times[half]) | (times[0] ^ times[bytes - 1]) ? PEN_SPLIT : *times;
}

// Hands the time around `address` down to the level before.
static inline void pen_shadow_split(const pen_shadow *shadow, pen_shadow_level level, uint32_t address) {
    pen_time *slot = pen_shadow_slot(shadow, level, address), time = *slot;
    if (time == PEN_SPLIT)
        return;
    pen_time *parts = shadow->levels[level - 1] + (slot - shadow->levels[level]) * PEN_SHADOW_FAN;
    for (unsigned part = 0; part < PEN_SHADOW_FAN; part++)
        parts[part] = time;
    *slot = PEN_SPLIT;
}

static inline void pen_shadow_set(const pen_shadow *shadow, uint32_t address, uint32_t bytes, pen_time time) {
    pen_shadow_split(shadow, PEN_BY_BLOCK, address);
    if (!shadow->levels[PEN_BY_BYTE]) {
        *pen_shadow_slot(shadow, PEN_BY_GRANULE, address) = time;
        return;
    }
    pen_shadow_split(shadow, PEN_BY_GRANULE, address);
    pen_time *times = pen_shadow_slot(shadow, PEN_BY_BYTE, address);
    times[0] = times[bytes / 4] = times[bytes / 2] = times[bytes - 1] = time;
}

#endif
