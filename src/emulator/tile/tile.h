// A Tensix tile: five cores, L1, two NIUs, some registers and the coprocessor. During its turn it belongs to one host
// thread; others touch only its L1, its stream registers and its map of decoded code.
#ifndef PEN_EMULATOR_TILE_H
#define PEN_EMULATOR_TILE_H

#include "emulator/emulator.h"
#include "emulator/noc/niu.h"
#include "emulator/riscv/code.h"
#include "emulator/riscv/core.h"
#include "emulator/tensix/tensix.h"

typedef struct {
    uint32_t remote_src, buffer_start, buffer_size, space_available;
} pen_stream;

// The words on their way from one core, oldest first.
typedef struct {
    uint32_t count;
    uint32_t words[PEN_MAILBOX_DEPTH];
    uint8_t receivers[PEN_MAILBOX_DEPTH];
} pen_outbox;

typedef struct {
    uint64_t cycles;
    uint32_t latched_high;
} pen_wall_clock;

// See chip/chip_time.h.
typedef struct {
    uint64_t cycles;
    uint32_t turns_awake; // since all its cores last slept
    uint32_t work;        // a sum of counters, when it was last looked at
} pen_tile_time;

enum { PEN_DEBUGGERS = 4, PEN_DEBUGGER_WORDS = 5 }; // NCRISC has none
enum { PEN_DEBUG_WORDS = (PEN_DEST_CG_CTRL - PEN_DEBUG_BASE) / 4 + 1 };
#define PEN_DEBUG_REGISTER(tile, address) ((tile)->debug[((address)-PEN_DEBUG_BASE) / 4])

typedef struct pen_tile_array pen_tile_array;

struct pen_tile {
    pen_agent agent;    // of the coprocessor
    pen_tensix *tensix; // NULL until first used
    uint32_t events;    // counts changes in the coprocessor and mailboxes, for cores to sleep on
    uint8_t live;       // mask of the cores that are out of reset
    uint8_t paused;     // by the debug interface
    uint8_t row;
    uint8_t index;      // by pen_tile_index
    uint32_t last_turn; // for the scheduler: the fuel that its thread had then burnt
    pen_tile_time time;
    pen_grid_xy noc0, translated;
    pen_tile_array *array;

    pen_core cores[PEN_RISC_COUNT];
    pen_niu nius[PEN_NOC_COUNT];
    pen_stream streams[PEN_STREAM_COUNT];
    pen_outbox outboxes[PEN_MAILBOX_COUNT];
    pen_wall_clock wall_clock;
    uint32_t debug[PEN_DEBUG_WORDS];
    uint32_t debuggers[PEN_DEBUGGERS][PEN_DEBUGGER_WORDS];

    // What other threads read on every write has a cache line that seldom changes.
    _Alignas(64) uint8_t *l1;
    pen_code_map code;
    _Alignas(64) uint8_t local[PEN_RISC_COUNT][PEN_LOCAL_BYTES_MAX];
    uint32_t shown[PEN_RISC_COUNT][PEN_RECENT_INSTRUCTIONS];
};

// `tile` and `l1` are zero.
void pen_tile_init(pen_tile *tile, pen_tile_array *array, pen_grid_xy noc0, uint8_t *l1);

typedef struct {
    int32_t fuel;    // burnt
    bool unfinished; // it can go on without being signalled
} pen_turn;

pen_turn pen_tile_run(pen_tile *tile);

// Starts to bring what a turn is likely to use into the host's caches. Its cache misses then overlap.
void pen_tile_prefetch(const pen_tile *tile);

// A write to the soft reset register.
void pen_tile_soft_reset(pen_tile *tile, uint32_t value);

// Makes the coprocessor if this is its first use.
void pen_tile_need_tensix(pen_tile *tile);
pen_tensix_port pen_tile_tensix_port(pen_tile *tile);

// Words for what a core that is not running waits for.
void pen_core_describe_wait(const pen_core *core, char *text, size_t capacity);

// What one of the tile's cores that is out of reset is doing.
void pen_tile_describe_core(const pen_tile *tile, pen_risc risc, pen_emu_core_state *state);

#endif
