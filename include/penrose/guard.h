// The limits within which an emulated chip checks a caller's kernel (docs/debugging.md). The runtime sets them.
#ifndef PENROSE_GUARD_H
#define PENROSE_GUARD_H

#include <stdint.h>

typedef enum {
    PEN_GUARD_CODE,      // the instructions that the other guards apply to
    PEN_GUARD_L1,        // they may not write here, in any tile
    PEN_GUARD_DRAM,      // they may not read or write here, in any bank
    PEN_GUARD_UNWRITTEN, // this L1 holds nothing yet, in any tile
} pen_guard_kind;

typedef struct {
    pen_guard_kind kind;
    uint32_t first, end; // addresses
    const char *name;    // of what lies there, for the report; a string that lasts
} pen_guard;

#endif
