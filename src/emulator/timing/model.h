// The state of the cycle model.
//
// Cores, packets and deferred stores take turns in order of time. A core runs ahead of the others while nobody could
// tell, and waits for its time before a store that others may see. A Tensix instruction runs as soon as the emulator
// can run it, and is given its time afterwards, from the times of what it depended on.
#ifndef PEN_EMULATOR_TIMING_MODEL_H
#define PEN_EMULATOR_TIMING_MODEL_H

#include "emulator/chip/chip.h"
#include "emulator/tensix/state.h"
#include "emulator/timing/network.h"

typedef struct pen_timed_tile pen_timed_tile;

typedef struct {
    pen_alarm alarm;
    pen_core *core;
    pen_timed_tile *tile;
    uint64_t time;       // at which the next instruction could start
    uint64_t *load;      // its part of the chip's
    uint64_t start;      // of the running one
    uint64_t held_since; // by a packet that is on its way, or 0
    uint64_t stores_drain_at;
    uint32_t busy; // cycles for which the running instruction keeps the next from starting
    uint32_t turns;
    uint32_t store_line, line_stores, next_data_line;
    bool is_polling, is_held, is_booting;
    uint32_t data_lines[PEN_T_DATA_LINES];         // caches hold a line's number plus one
    uint64_t ready[2 * (PEN_RV_REGISTERS + 1)];    // integer registers, then floating-point ones
    uint32_t predictions[PEN_T_PREDICTOR_ENTRIES]; // the distance that a jump last went, less 4
    uint32_t code_lines[PEN_T_CODE_LINES];
    uint64_t charged; // the time up to which its instructions have been charged, while there is a watcher
} pen_timed_core;

typedef enum {
    PEN_UNIT_THCON,
    PEN_UNIT_UNPACKER0, // this and the next four are in the order of pen_load_part
    PEN_UNIT_UNPACKER1,
    PEN_UNIT_PACKER,
    PEN_UNIT_MATRIX,
    PEN_UNIT_SFPU,
    PEN_UNIT_CONFIG,
    PEN_UNITS,
} pen_unit;

enum { PEN_PUSH_HISTORY = 2 * PEN_QUEUE_ENTRIES, PEN_SEMAPHORE_HISTORY = 16, PEN_DEST_BLOCK_ROWS = 8 };

typedef struct {
    uint64_t time;                      // at which its next instruction could start
    uint64_t gate;                      // until which the latest wait holds back the instructions in `gated`
    uint64_t expanded;                  // when the latest MOP's last instruction started
    uint64_t done[PEN_UNITS];           // with this thread's instructions
    uint32_t gated;                     // PEN_BLOCK_ bits
    uint32_t pushed, started;           // counts of what has entered its queue, and left it
    uint64_t entries[PEN_PUSH_HISTORY]; // when each was pushed, and once it has started, when that was
} pen_timed_thread;

typedef struct {
    uint32_t posts, gets;
    uint64_t posted[PEN_SEMAPHORE_HISTORY], taken[PEN_SEMAPHORE_HISTORY];
} pen_timed_semaphore;

typedef struct {
    uint64_t free_at[PEN_UNITS];
    uint64_t started_at[PEN_UNITS];                 // the latest instruction of an unpacker or the packer
    uint64_t bank_changed[PEN_SRCS][PEN_SRC_BANKS]; // when it passed to whoever has it now
    uint64_t sfpu_result_at, mutex_released;
    unsigned sfpu_result; // the register that is not ready before then

    // Of the running instruction.
    uint8_t unpacker_banks[PEN_SRCS], matrix_banks[PEN_SRCS];
    uint32_t dest_block, bytes;
    pen_message *store;

    pen_timed_thread threads[PEN_TENSIX_THREADS];
    pen_timed_semaphore semaphores[PEN_TENSIX_SEMAPHORES];
    uint64_t dest_ready[PEN_DEST_ROWS / PEN_DEST_BLOCK_ROWS];
} pen_timed_tensix;

// Bytes that have been written by packets which have not arrived yet.
typedef struct {
    uint32_t address, bytes, packets;
} pen_early_bytes;

enum { PEN_MAX_EARLY = 32 };

struct pen_timed_tile {
    pen_tile *tile;
    uint64_t *load;      // its part of the chip's
    uint64_t stored_at;  // by any of its cores, where another could see it
    uint32_t unfinished; // responses and deferred stores that are still to come
    uint32_t early_count;
    pen_early_bytes early[PEN_MAX_EARLY];
    pen_timed_core cores[PEN_RISC_COUNT];
    pen_timed_tensix tensix;
    pen_timed_l1 l1;
};

// What the model needs to know of a RISC-V opcode.
typedef struct {
    uint8_t kind;
    uint8_t rd, rs1, rs2; // added to a register's number to index `ready`
    uint8_t rs1_mask, rs2_mask;
    bool writes;
} pen_rv_traits;

// Only the instructions in this much of L1 are charged for their time.
enum { PEN_CHARGED_BYTES = 256 << 10, PEN_CHARGED_BLOCK_BYTES = 4 << 10 };

typedef struct {
    uint64_t blocks; // a mask of those that have any charge
    struct {
        uint64_t runs, cycles;
    } instructions[PEN_CHARGED_BYTES / 4];
} pen_charges;

// One sparse mapping, zero at first.
struct pen_timing {
    pen_observer observer;
    pen_emu *emu;
    pen_timed_core *running; // NULL between turns
    int64_t fuel;
    pen_rv_traits traits[PEN_RV_OPCODES];
    pen_calendar calendar;
    pen_load load;                  // but for the links and banks, which the network counts
    pen_span_watcher *span_watcher; // or NULL
    void *span_context;
    pen_busy_span spans[PEN_GRID_HEIGHT][PEN_GRID_WIDTH][PEN_LOAD_PARTS]; // each is open if it has been busy
    pen_timed_tile tiles[PEN_TILES];
    pen_network network;
    pen_charges charges[PEN_RISC_COUNT];
};

static inline pen_timed_tile *pen_timed_tile_of(pen_timing *timing, const pen_tile *tile) {
    return &timing->tiles[tile->index];
}

static inline void pen_delay_until(uint64_t *time, uint64_t least) {
    *time = PEN_MAX(*time, least);
}

// NULL unless the chip runs under the model.
static inline pen_timing *pen_timing_of(const pen_emu *emu) {
    return (pen_timing *)emu->bus.timer;
}

// timing.c

// Gives a turn to each of a tile's cores that may be able to move.
void pen_timing_wake(pen_timing *timing, pen_timed_tile *timed);

// spans.c

// Call it only while there is a watcher.
void pen_spans_add(pen_timing *timing, pen_grid_xy at, pen_load_part part, uint64_t start, uint64_t cycles);

// The same, for the instruction at `pc`, which has just retired.
void pen_spans_charge(pen_timing *timing, pen_timed_core *timed, uint32_t pc);

// pipeline.c

void pen_pipeline_init(pen_timing *timing);
void pen_pipeline_forget_code(pen_timed_core *core);

// coprocessor.c

void pen_coprocessor_init(pen_timing *timing);

// A core has made a store that is not queued. For a load, returns when what it read was there to be read.
void pen_coprocessor_stored(pen_timed_core *core, uint32_t address);
uint64_t pen_coprocessor_loaded(const pen_timed_core *core, uint32_t address);

#endif
