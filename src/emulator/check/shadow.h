// A time for each byte of a memory, kept for 16 bytes at once where they agree.
#ifndef PEN_EMULATOR_CHECK_SHADOW_H
#define PEN_EMULATOR_CHECK_SHADOW_H

#include "emulator/check/order.h"

enum { PEN_GRANULE_BYTES = 16 };

// Both arrays start as zeros.
typedef struct {
    pen_time *granules;
    pen_time *bytes; // if NULL, a time that is given to any byte goes to its whole granule
} pen_shadow;

void pen_shadow_fill(pen_shadow shadow, uint32_t address, uint32_t bytes, pen_time time);

// The time at `*address`, which moves to the first byte with another, or at least to `end`.
pen_time pen_shadow_next(pen_shadow shadow, uint32_t *address, uint32_t end);

#endif
