// One baby RISC-V core. step.c defines every instruction, run.c drives the fast paths for the common ones, and sleep.c
// finds polling loops. memory.h is its way to RAM, and a pen_core_port its way to everything else in its tile.
#ifndef PEN_EMULATOR_RISCV_CORE_H
#define PEN_EMULATOR_RISCV_CORE_H

#include <stdbool.h>
#include <stddef.h>

#include "emulator/bus/access.h"
#include "emulator/riscv/decode.h"
#include "hw/tile.h"

// Work is counted in fuel, of which a taken jump burns one: roughly 8 ns of the host's time.
enum {
    PEN_FUEL_QUANTUM = 8192, // what a core may burn before others have their turn
    PEN_FUEL_POLL = 16,      // a fence or a register load, so that loops that poll but cannot sleep give way soon
    PEN_FUEL_MOP = 32,       // a push that stands for many Tensix instructions
    PEN_BYTES_PER_FUEL = 256,
};

enum { PEN_MAX_WATCHES = 8, PEN_MAX_LOCAL_WRITES = 16, PEN_RECENT_INSTRUCTIONS = 512 };

typedef enum { PEN_CORE_IN_RESET, PEN_CORE_RUNNING, PEN_CORE_ASLEEP, PEN_CORE_FAULTED } pen_core_status;

// A host word whose change may let a core go on.
typedef struct {
    const pen_word *word;
    uint32_t value;
    uint32_t address; // that the core was accessing
} pen_watch;

// Why a fast path returns. With any but the first, the core's pc is up to date.
typedef enum {
    PEN_GO_ON,         // to the next instruction
    PEN_STOP_TO_FETCH, // the pc is not mapped
    PEN_STOP_TO_STEP,  // the instruction at the pc needs pen_core_step
    PEN_STOP_TO_SLEEP, // the core is out of fuel, or at the top of a polling loop
    PEN_STOP_FOR_NOW,  // it is blocked, or no longer running
} pen_stop;

// Does an instruction for a fast path, or leaves it to pen_core_step.
typedef pen_stop pen_fast_handler(pen_core *core, const pen_rv_op *op, uint32_t address);

// What a core needs from its tile.
typedef struct {
    // An aligned access that is not for RAM. `watch` gets a word that must change before the same load can give another
    // value, or NULL if the load had an effect.
    pen_access (*load)(const pen_agent *who, uint32_t address, unsigned bytes, uint32_t *value, pen_watch *watch);
    pen_access (*store)(const pen_agent *who, uint32_t address, unsigned bytes, uint32_t value);

    // The same for an lw and an sw on a fast path; and an inline Tensix instruction, whose `address` is not used.
    pen_fast_handler *fast_load, *fast_store, *fast_push;
    pen_fast_handler *fast_pushes; // as many inline instructions in a row as `address` says

    // The two halves of the cycle CSR.
    pen_access (*read_clock)(const pen_agent *who, pen_tile *tile, uint32_t *value);
    uint32_t (*clock_high)(const pen_agent *who, const pen_tile *tile);

    pen_access (*ecall)(pen_core *core);
} pen_core_port;

typedef struct pen_code_cache pen_code_cache;
typedef struct pen_code_map pen_code_map;

struct pen_core {
    // What the tile's scheduler reads comes first, to share a cache line.
    uint8_t state; // a pen_core_status
    uint8_t risc;  // a pen_risc
    uint8_t watch_count;
    bool gives_way; // an observer wants the others to run before its next instruction
    int32_t fuel;
    uint32_t pc;
    uint32_t local_bytes;
    pen_watch watches[PEN_MAX_WATCHES];

    pen_agent agent;
    uint8_t *local, *l1;
    pen_code_map *code; // of its tile
    pen_code_cache *code_cache;
    const pen_core_port *port;
    uint32_t *shown;                  // marks of the instructions that observers have seen it fetch lately
    uint32_t x[PEN_RV_REGISTERS + 1]; // the last is PEN_RV_SINK
    uint32_t f[PEN_RV_REGISTERS];
    uint32_t csrs[PEN_CSR_LAST_CUSTOM - PEN_CSR_CFG0 + 1];
    uint32_t clock_step;      // how far its last read moved the wall clock
    uint64_t clock_site;      // the pc and return address of that read
    uint32_t clock_call;      // the clock call in which `clock_allowance` was set
    uint32_t clock_allowance; // how much further it may move the wall clock in that call, by waiting
} __attribute__((aligned(64)));

static inline unsigned pen_shown_index(uint32_t pc) {
    return pc / 4 % PEN_RECENT_INSTRUCTIONS;
}

// Decoded instructions lie within 4 GiB of each other and never change, so an address tells them apart. It is not 0.
static inline uint32_t pen_shown_mark(const pen_rv_op *op) {
    return (uint32_t)(uintptr_t)op | 1;
}

// What some steps have touched.
typedef struct {
    bool had_effect; // on anything but integer registers and local RAM, or else more was touched than fits here
    unsigned watch_count, local_count;
    pen_watch watches[PEN_MAX_WATCHES];
    pen_watch local_writes[PEN_MAX_LOCAL_WRITES]; // with the values from before the first write
} pen_trace;

static inline void pen_trace_start(pen_trace *trace) {
    trace->had_effect = false;
    trace->watch_count = trace->local_count = 0;
}

// Executes one instruction, adding to `trace`.
pen_access pen_core_step(pen_core *core, pen_trace *trace);

// The same for one that has been fetched, with no word to the observers.
pen_access pen_core_execute(pen_core *core, const pen_rv_op *op, pen_trace *trace);

// Steps an observed core until it is out of fuel or at the top of a polling loop. False if it must stop sooner.
bool pen_core_step_observed(pen_core *core);

// What lw and sw do.
pen_access pen_core_load_word(pen_core *core, uint32_t address, uint32_t *value, pen_trace *trace);
pen_access pen_core_store_word(pen_core *core, uint32_t address, uint32_t value, pen_trace *trace);

// Runs a core until it sleeps, stops or has burnt its quantum. Returns the fuel burnt.
int32_t pen_core_run(pen_core *core);

// Steps a core. If it comes round to the same state with no effect, it sleeps on the words that it read.
void pen_core_try_to_sleep(pen_core *core);

// Puts a core to sleep in an access to `address`, which it will make again once `word` has changed.
pen_access pen_core_block(pen_core *core, uint32_t address, const pen_word *word);

// The decoded instruction at the core's pc, mapping its page if need be. NULL if there is none.
const pen_rv_op *pen_core_fetch(pen_core *core);

static inline bool pen_core_should_wake(const pen_core *core) {
    for (unsigned i = 0; i < core->watch_count; i++)
        if (pen_shared_load(core->watches[i].word) != core->watches[i].value)
            return true;
    return false;
}

#endif
