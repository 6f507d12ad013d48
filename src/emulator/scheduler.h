// Gives tiles their turns on host threads. A tile is run by one thread at a time, and only when it has been signalled.
//
// A clock call starts on the calling thread alone, and shares the work with helper threads only while several tiles
// are ready. Accesses that are too rare to make thread-safe ask to be alone.
#ifndef PEN_EMULATOR_SCHEDULER_H
#define PEN_EMULATOR_SCHEDULER_H

#include <pthread.h>
#include <semaphore.h>

#include "emulator/access.h"
#include "hw/grid.h"

enum { PEN_MAX_THREADS = 64, PEN_CACHE_LINE = 64 };

// Masks of a row's tiles, by NoC 0 X.
typedef struct {
    uint64_t tiles;   // signalled in the low half, running in the high
    uint32_t waiting; // to be run alone
    uint32_t napping; // until the next clock call
} __attribute__((aligned(PEN_CACHE_LINE))) pen_tile_row;

typedef struct {
    pen_emu *emu;
    unsigned index;    // 0 is the calling thread
    uint32_t own_rows; // it takes from other rows only when these are empty
    unsigned row, x;   // of the last tile that it ran
    int64_t row_fuel;  // left before it moves on from that row
    pthread_t thread;
    sem_t alarm;
} __attribute__((aligned(PEN_CACHE_LINE))) pen_worker;

typedef struct {
    pen_tile_row rows[PEN_GRID_ROWS];

    // Seldom written.
    bool shared; // helpers may be running tiles
    bool stop;   // threads take no more tiles
    bool quit;
    unsigned threads, started; // wanted and existing, the calling thread included
    unsigned process;          // the fork generation in which they exist
    uint64_t asleep;           // mask of workers
    double deadline;           // of this clock call

    _Alignas(PEN_CACHE_LINE) unsigned active; // workers that may hold a tile; at 0, none may join
    int64_t fuel;                             // left in this clock call
    pen_worker workers[PEN_MAX_THREADS];
} pen_scheduler;

void pen_scheduler_init(pen_emu *emu, unsigned threads);
void pen_scheduler_finish(pen_scheduler *scheduler);

// What a clock call may spend.
typedef struct {
    int64_t fuel;    // afterwards, what is left
    double deadline; // by pen_seconds
    bool cut_short;  // by the deadline
} pen_budget;

// Runs tiles until none is ready, a fault is reported or the budget is spent. True if nothing is left to run.
bool pen_scheduler_run(pen_emu *emu, pen_budget *budget);

// To stand between a write to other tiles and whatever must follow it: pen_code_written and pen_scheduler_signal.
static inline void pen_scheduler_publish(const pen_scheduler *scheduler) {
    if (scheduler->shared)
        pen_shared_fence();
}

// Has the tiles `xs` of a row look at what they wait for.
static inline void pen_scheduler_signal(pen_scheduler *scheduler, unsigned row, uint32_t xs) {
    uint64_t *tiles = &scheduler->rows[row].tiles;
    if (~pen_shared_load(tiles) & xs)
        __atomic_fetch_or(tiles, xs, __ATOMIC_SEQ_CST);
}

// Done if only the calling thread runs. Otherwise blocked, and the agent's tile will get a turn in which that is so.
pen_access pen_scheduler_be_alone(const pen_agent *who);

// Signals a tile at the start of the next clock call.
void pen_scheduler_nap(pen_tile *tile);
void pen_scheduler_end_naps(pen_scheduler *scheduler);

#endif
