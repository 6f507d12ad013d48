// Which tiles have something to do. Whatever may have unblocked a tile signals it, and the scheduler then runs it.
#ifndef PEN_EMULATOR_BUS_SIGNALS_H
#define PEN_EMULATOR_BUS_SIGNALS_H

#include "emulator/bus/access.h"
#include "hw/grid.h"

enum { PEN_CACHE_LINE = 64 };

// Masks of a row's tiles, by NoC 0 X.
typedef struct {
    uint64_t tiles;   // signalled in the low half, running in the high
    uint32_t waiting; // to be run alone
    uint32_t napping; // until the next clock call
} __attribute__((aligned(PEN_CACHE_LINE))) pen_tile_row;

typedef struct {
    pen_tile_row rows[PEN_GRID_ROWS];
    bool shared; // several host threads may be running tiles
    bool stop;   // they are to take no more tiles
} pen_signals;

// Goes between a write to other tiles and the calls that must follow it: pen_code_written and pen_signal_tiles.
static inline void pen_signals_publish(const pen_signals *signals) {
    if (signals->shared)
        pen_shared_fence();
}

// Has the tiles `xs` of a row check what they wait for.
static inline void pen_signal_tiles(pen_signals *signals, unsigned row, uint32_t xs) {
    uint64_t *tiles = &signals->rows[row].tiles;
    if (~pen_shared_load(tiles) & xs)
        __atomic_fetch_or(tiles, xs, __ATOMIC_SEQ_CST);
}

// Signals the agent's tile at the start of the next clock call.
static inline void pen_signal_at_next_call(pen_signals *signals, const pen_agent *who) {
    __atomic_fetch_or(&signals->rows[who->row].napping, 1U << who->x, __ATOMIC_RELAXED);
}

#endif
