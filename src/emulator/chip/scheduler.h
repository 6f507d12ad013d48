// Gives tiles their turns on host threads. A tile is run by one thread at a time, and only when it has been signalled.
//
// A clock call starts on the calling thread alone, and shares the work with helper threads only while several tiles
// are ready.
#ifndef PEN_EMULATOR_SCHEDULER_H
#define PEN_EMULATOR_SCHEDULER_H

#include <pthread.h>
#include <semaphore.h>

#include "emulator/chip/chip_time.h"

enum { PEN_MAX_THREADS = 64 };

typedef struct pen_scheduler pen_scheduler;

typedef struct {
    pen_scheduler *scheduler;
    unsigned index;    // 0 is the calling thread
    uint32_t own_rows; // it takes from other rows only when these are empty
    unsigned row, x;   // of the last tile that it ran
    int64_t row_fuel;  // left before it moves on from that row
    uint32_t burnt;    // in all, wrapping round
    pthread_t thread;
    sem_t alarm;
} __attribute__((aligned(PEN_CACHE_LINE))) pen_worker;

struct pen_scheduler {
    // Seldom written.
    pen_emu_bus *bus;
    pen_signals *signals;
    pen_tile *tiles;
    bool quit;
    unsigned threads, started; // wanted and existing, the calling thread included
    unsigned process;          // the fork generation in which they exist
    uint64_t asleep;           // mask of workers
    double deadline;           // of this clock call
    pen_chip_time time;

    _Alignas(PEN_CACHE_LINE) unsigned active; // workers that may hold a tile; at 0, none may join
    int64_t fuel;                             // left in this clock call
    pen_worker workers[PEN_MAX_THREADS];
};

void pen_scheduler_init(pen_scheduler *scheduler, pen_emu_bus *bus, pen_tile *tiles, unsigned threads);
void pen_scheduler_finish(pen_scheduler *scheduler);

// Signals the tiles that have been waiting for the next clock call.
void pen_scheduler_end_naps(pen_scheduler *scheduler);

// Runs tiles until none is ready, a fault is reported or the budget is spent. True if nothing is left to run.
bool pen_scheduler_run(pen_scheduler *scheduler, pen_budget *budget);

#endif
