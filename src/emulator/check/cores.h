// The checker's view of the RISC-V cores.
#ifndef PEN_EMULATOR_CHECK_CORES_H
#define PEN_EMULATOR_CHECK_CORES_H

#include "emulator/bus/observer.h"
#include "emulator/check/record.h"
#include "emulator/riscv/core.h"

enum { PEN_DATA_LINES = 4, PEN_DATA_LINE_BYTES = 16 };

// What a core's caches and its queue of stores may hold.
typedef struct {
    uint32_t tags[PEN_DATA_LINES]; // the last address of each line, or 0
    uint32_t lines_filled;
    pen_time store;    // its latest store to L1, until that is known to have arrived
    bool fenced;       // a fence has followed that store
    bool has_sent;     // its latest access started a packet, not counting one load from L1
    bool loaded_since; // there has been that load
    uint8_t lines[PEN_DATA_LINES][PEN_DATA_LINE_BYTES];
    struct {
        uint32_t next_pc, word;
    } instructions[PEN_RECENT_INSTRUCTIONS];
} pen_caches;

// Whether `later` is ordered after `store` only by a signal, and that signal can overtake the store.
bool pen_check_is_overtaken(const pen_hazard_checker *checker, const pen_record *store, const pen_record *later);

void pen_check_fetched(pen_observer *self, pen_core *core);
void pen_check_starting(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);
void pen_check_retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address);
void pen_check_reset(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left);
void pen_check_icache_invalidated(pen_observer *self, pen_tile *tile, uint32_t core_mask);

#endif
