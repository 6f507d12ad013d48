// How busy each part of a chip has been, as the emulator's cycle model counts it. pen_chip_load reads it.
#ifndef PENROSE_LOAD_H
#define PENROSE_LOAD_H

#include <stdint.h>

enum { PEN_LOAD_WIDTH = 17, PEN_LOAD_HEIGHT = 12 }; // the whole chip

typedef enum {
    PEN_LOAD_RISCV, // the first of five, in the order of pen_event's `core`; waiting is not counted
    PEN_LOAD_UNPACKER0 = PEN_LOAD_RISCV + 5,
    PEN_LOAD_UNPACKER1,
    PEN_LOAD_PACKER,
    PEN_LOAD_MATRIX,
    PEN_LOAD_SFPU,
    PEN_LOAD_BANK,                     // the DRAM bank behind this place, whichever of its endpoints was asked
    PEN_LOAD_NOC0,                     // the first of four links that end here: along X, along Y, from the NIU, to it
    PEN_LOAD_NOC1 = PEN_LOAD_NOC0 + 4, // the same
    PEN_LOAD_PARTS = PEN_LOAD_NOC1 + 4,
} pen_load_part;

// Totals since the chip was opened.
typedef struct {
    uint64_t dram_bytes;
    uint64_t cycles[PEN_LOAD_HEIGHT][PEN_LOAD_WIDTH][PEN_LOAD_PARTS]; // by NoC 0 coordinates
} pen_load;

// An interval of the wall clock in which a part worked for `busy` cycles, with no long pause. The coprocessor's units,
// the links from and to the NIUs, and the banks have them.
typedef struct {
    uint64_t start, end, busy;
    uint16_t x, y; // NoC 0 coordinates; for a bank, of the endpoint that was asked
    uint32_t part; // a pen_load_part
    // If not 0, the span is no interval. It has the totals of the instruction at this address, over all tiles: it ran
    // `busy` times, and held its RISC-V core for `end` cycles. Such spans come when the watcher is replaced.
    uint32_t pc;
} pen_busy_span;

// Each part's spans come in order, once they have ended.
typedef void pen_span_watcher(const pen_busy_span *span, void *context);

#endif
