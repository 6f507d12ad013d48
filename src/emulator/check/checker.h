// The state of the hazard checker. Each of its parts has a header of its own.
//
// The emulator finishes everything at once, so a program that forgets to wait still gives the right bytes. The checker
// instead asks, of each two accesses to the same bytes, whether the program has put them in order.
#ifndef PEN_EMULATOR_CHECK_CHECKER_H
#define PEN_EMULATOR_CHECK_CHECKER_H

#include "emulator/check/check.h"
#include "emulator/check/coprocessor.h"
#include "emulator/check/cores.h"
#include "emulator/check/guards.h"
#include "emulator/check/memory.h"
#include "emulator/check/packets.h"
#include "emulator/check/report.h"
#include "emulator/check/signals.h"
#include "emulator/chip/chip.h"

enum { PEN_HOST_PAGE_BYTES = 4096 };

// A signal is the time of the latest write to a register by which lanes synchronise.
typedef struct {
    pen_caches caches[PEN_RISC_COUNT];
    pen_niu_check nius[PEN_NOC_COUNT];
    pen_tensix_check tensix;
    pen_time multicasts[PEN_NOC_COUNT]; // the latest write of one from guarded code
    uint32_t started;                   // mask of the cores that have not run since their reset
    pen_time stream_signals[PEN_STREAM_COUNT][sizeof(pen_stream) / sizeof(uint32_t)], other_signal;
} pen_tile_check;

struct pen_hazard_checker {
    pen_observer observer;
    pen_emu *emu;
    size_t mapped_bytes;
    bool stays; // without guards too
    pen_guards guards;
    uint32_t host_memory_call;           // the clock call in which the chip last read the host's memory
    bool host_polled;                    // since the last clock call
    pen_time dram_mix[PEN_NOC_COUNT][2]; // the latest write to DRAM, and the latest long read
    double stuck_seconds, stuck_at;
    pen_shadows l1[PEN_TILES];
    pen_bank_segment segments[PEN_GRID_BANKS][PEN_BANK_SEGMENTS];
    pen_arrivals arrived[PEN_MEMORIES];
    pen_load_site load_sites[PEN_LOAD_SITES];
    pen_order order;
    pen_tile_check tiles[PEN_TILES];
    _Alignas(PEN_HOST_PAGE_BYTES) pen_record records[PEN_RECORDS];
};

static inline pen_actor pen_check_actor(const pen_core *core) {
    return (pen_actor){core->agent.tile->index, core->risc};
}

static inline pen_actor pen_check_thread(unsigned tile, unsigned thread) {
    return (pen_actor){(uint8_t)tile, (uint8_t)(PEN_LANE_THREAD + thread)};
}

// The access at `time`, or NULL if it is taken to have finished.
static inline pen_record *pen_check_find(pen_hazard_checker *checker, pen_time time) {
    if (pen_order_is_settled(&checker->order, time))
        return NULL;
    pen_record *record = &checker->records[(uint32_t)time % PEN_RECORDS];
    return record->time == time ? record : NULL;
}

// Keeps an access with the given members, and gives it its time. It is built in place, since a copy of members that
// have just been stored stalls the host.
#define PEN_CHECK_RECORD(checker, ...)                                               \
    ({                                                                               \
        pen_time pen_now = pen_order_tick(&(checker)->order);                        \
        pen_record *pen_kept = &(checker)->records[(uint32_t)pen_now % PEN_RECORDS]; \
        *pen_kept = (pen_record){.time = pen_now, __VA_ARGS__};                      \
        pen_kept;                                                                    \
    })

// Takes everything so far to have finished.
static inline void pen_check_settle(pen_hazard_checker *checker) {
    checker->order.settled = pen_order_tick(&checker->order);
}

// Makes the shadows of the segment of DRAM around `address`, if it has none yet. False if the host has no room.
bool pen_check_need_segment(pen_hazard_checker *checker, unsigned bank, uint32_t address);

#endif
