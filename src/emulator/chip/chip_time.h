// An estimate of the time that a card would have taken so far, for the host's deadlines.
//
// Tiles work side by side on a card and in turns here. So each tile counts the fuel that it burns, catches up with the
// chip when it wakes, and the chip's time is that of the latest tile.
//
// If many tiles looped for ever, sharing the host evenly would put a deadline hours away. So the latest of the tiles
// that never sleep is the leader, and gets half of each clock call.
#ifndef PEN_EMULATOR_CHIP_TIME_H
#define PEN_EMULATOR_CHIP_TIME_H

#include "base/arith.h"
#include "emulator/tile/tile.h"

typedef struct {
    uint64_t cycles; // when the clock call began
    const pen_tile *leader;
    int64_t leader_fuel; // what it may still burn out of turn
} pen_chip_time;

static inline void pen_chip_time_count(const pen_chip_time *time, pen_tile *tile, pen_turn turn) {
    enum { CYCLES_PER_FUEL = 2 }; // the shortest loop
    pen_tile_time *own = &tile->time;
    if (own->turns_awake == 0)
        own->cycles = PEN_MAX(own->cycles, time->cycles);
    own->cycles += (uint64_t)turn.fuel * CYCLES_PER_FUEL;
    own->turns_awake = turn.unfinished ? own->turns_awake + 1 : 0;
}

// Whether the tile that has just had `turn` is to have another at once.
static inline bool pen_chip_time_leads(pen_chip_time *time, const pen_tile *tile, pen_turn turn) {
    return tile == time->leader && turn.unfinished && (time->leader_fuel -= turn.fuel) > 0;
}

uint64_t pen_chip_time_now(const pen_chip_time *time, const pen_tile *tiles);

// At the start of a clock call of `cycles`, in which each host thread will burn `fuel`.
void pen_chip_time_begin_call(pen_chip_time *time, pen_tile *tiles, uint32_t cycles, int64_t fuel);

// Whether any tile has used its coprocessor, or moved more than a flag over the NoC, since this was last asked.
bool pen_tiles_have_worked(pen_tile *tiles);

#endif
