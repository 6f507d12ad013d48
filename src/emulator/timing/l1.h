// Conflicts in a tile's L1 (WormholeB0/TensixTile/L1).
//
// Each bank serves one line a cycle. Which bank holds an address is not published, so a line is taken to meet a busy
// bank as often as the banks are busy. A ledger holds the lines that each kind of client moves in each short period.
//
// The coprocessor's instructions get their times ahead of the chip's clock, and packets get theirs on time. So a packet
// sees the units' real load, while a unit expects the NoCs to go on as in the latest whole period; each of the two
// loses half of their conflicts. Between an unpacker and the packer, the one that is timed later loses them all. The
// rates that were fitted to the NoCs include their conflicts with each other.
#ifndef PEN_EMULATOR_TIMING_L1_H
#define PEN_EMULATOR_TIMING_L1_H

#include <stdint.h>

#include "base/arith.h"
#include "emulator/timing/parameters.h"

typedef enum { PEN_L1_UNPACKERS, PEN_L1_PACKER, PEN_L1_NOCS, PEN_L1_CLIENTS } pen_l1_client;

enum { PEN_L1_PERIOD = 64, PEN_L1_PERIODS = 128, PEN_L1_PERIOD_LINES = PEN_L1_PERIOD * PEN_T_L1_BANKS };

typedef struct {
    uint16_t lap; // of the ring, so that an old period reads as empty
    uint16_t lines[PEN_L1_CLIENTS];
} pen_l1_period;

typedef struct {
    uint64_t fetched_at;           // the start of the unpackers' latest fetch
    uint64_t ports_free_at;        // theirs, in units of 1 / PEN_T_UNPACK_SHARED_BYTES of a cycle
    uint32_t owed[PEN_L1_CLIENTS]; // fractions of a cycle, in units of 1 / PEN_L1_PERIOD_LINES
    pen_l1_period periods[PEN_L1_PERIODS];
} pen_timed_l1;

static inline uint16_t pen_l1_lap(uint64_t time) {
    return (uint16_t)(time / PEN_L1_PERIOD / PEN_L1_PERIODS);
}

// The lines that a client moves in the period of `time`.
static inline uint32_t pen_l1_lines(const pen_timed_l1 *l1, pen_l1_client client, uint64_t time) {
    const pen_l1_period *period = &l1->periods[time / PEN_L1_PERIOD % PEN_L1_PERIODS];
    return period->lap == pen_l1_lap(time) ? period->lines[client] : 0;
}

// These book the access, and return the cycles that it takes in L1. `now` is the chip's clock.
uint32_t pen_l1_unpack(pen_timed_l1 *l1, uint64_t now, uint64_t start, uint32_t bytes);
uint32_t pen_l1_pack(pen_timed_l1 *l1, uint64_t now, uint64_t start, uint32_t bytes);

// Books a packet's flits, and returns the cycles that they lose. `l1` is NULL where the NIU is not a Tensix tile's.
uint32_t pen_l1_transfer(pen_timed_l1 *l1, uint64_t start, uint32_t flits);

// A RISC-V core shares its port with the packer, and they take turns.
static inline uint32_t pen_l1_core_wait(const pen_timed_l1 *l1, uint64_t time) {
    return pen_l1_lines(l1, PEN_L1_PACKER, time) ? PEN_T_L1_PORT_WAIT : 0;
}

#endif
