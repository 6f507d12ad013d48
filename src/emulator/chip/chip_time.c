#include "emulator/chip/chip_time.h"

// The turns for which a leader must have been awake. Tiles that work share data, which stays in the host's caches while
// they keep in step, so one of those leads only after seconds.
enum { LOOPING_TURNS = 32, WORKING_TURNS = 2048 };

uint64_t pen_chip_time_now(const pen_chip_time *time, const pen_tile *tiles) {
    uint64_t cycles = time->cycles;
    for (unsigned i = 0; i < PEN_TILES; i++)
        cycles = PEN_MAX(cycles, tiles[i].time.cycles);
    return cycles;
}

static bool has_worked(pen_tile *tile) {
    uint32_t work = tile->events, before = tile->time.work;
    for (unsigned noc = 0; noc < PEN_NOC_COUNT; noc++) { // the flits of each packet but its first
        const uint32_t *counters = tile->nius[noc].counters;
        work += counters[PEN_NIU_MST_RD_DATA_WORD_RECEIVED] - counters[PEN_NIU_MST_RD_REQ_SENT];
        for (unsigned posted = 0; posted < 2; posted++)
            work += counters[PEN_NIU_MST_NONPOSTED_WR_DATA_WORD_SENT + posted] -
                    counters[PEN_NIU_MST_NONPOSTED_WR_REQ_SENT + posted];
    }
    tile->time.work = work;
    return work != before;
}

bool pen_tiles_have_worked(pen_tile *tiles) {
    bool any = false;
    for (unsigned i = 0; i < PEN_TILES; i++)
        any |= has_worked(&tiles[i]);
    return any;
}

static const pen_tile *later(const pen_tile *leader, const pen_tile *tile, uint32_t turns) {
    bool never_sleeps = tile->time.turns_awake >= turns;
    return never_sleeps && (!leader || tile->time.cycles > leader->time.cycles) ? tile : leader;
}

// While other tiles work, a tile that does not may be polling for them. Its time would then mean nothing.
static const pen_tile *choose_leader(pen_tile *tiles) {
    const pen_tile *of_all = NULL, *of_workers = NULL;
    for (unsigned i = 0; i < PEN_TILES; i++)
        of_all = later(of_all, &tiles[i], LOOPING_TURNS);
    bool any_worked = false;
    for (unsigned i = 0; of_all && i < PEN_TILES; i++) {
        if (has_worked(&tiles[i])) {
            any_worked = true;
            of_workers = later(of_workers, &tiles[i], WORKING_TURNS);
        }
    }
    return any_worked ? of_workers : of_all;
}

void pen_chip_time_begin_call(pen_chip_time *time, pen_tile *tiles, uint32_t cycles, int64_t fuel) {
    time->cycles += cycles;
    time->leader = NULL;
    if (cycles <= 1) // a client that clocks a cycle at a time cannot afford a look at every tile
        return;
    time->cycles = pen_chip_time_now(time, tiles);
    time->leader = choose_leader(tiles);
    time->leader_fuel = fuel / 2;
}
