// What the cores that are in a kernel wait for, in the kernel library's terms.
#ifndef PEN_RUNTIME_WAITS_H
#define PEN_RUNTIME_WAITS_H

#include "penrose/chip.h"

typedef struct {
    pen_core_group groups[PEN_MAX_CORES];
    size_t count;
    uint32_t cores; // a bit for each pen_risc that is among them
} pen_waits;

// Leaves out cores that idle in the firmware. The caller frees the result; NULL if the host has no memory.
pen_waits *pen_waits_gather(pen_chip *chip);

#endif
