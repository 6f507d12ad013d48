// One core's part in one step.
#ifndef PEN_FIRMWARE_STEP_H
#define PEN_FIRMWARE_STEP_H

#include "device/lib/kernel.h"

// Booting is step 1, and is reported like any other.
enum { BOOT_STEP = 1, REPORT_DONE = 1, REPORT_FAILED = 1 << 16 };

// The firmware's own waits do not heed a stop request: they are how the dispatcher learns that all has stopped.
#define AWAIT(condition) \
    do                   \
        pen_fence();     \
    while (!(condition))

PEN_INLINE void open_buffers(const pen_step *step) {
    for (uint32_t cb = 0; cb < step->ring_count; cb++) {
        pen_ring ring = step->rings[cb];
        PEN_SELF->cursors[cb] = (pen_cursor){.address = ring.address,
                                             .start = ring.address,
                                             .end = ring.address + ring.pages * ring.page_bytes,
                                             .page_bytes = ring.page_bytes,
                                             .pages = ring.pages,
                                             .layout = ring.layout};
    }
}

PEN_INLINE void drain(void) {
    if (PEN_IS_MOVER) {
        pen_wait_reads();
        pen_wait_writes();
        pen_wait_atomics();
    } else {
        pen_tensix_sync();
    }
}

// The writer reports to the dispatcher for the whole tile. While its last writes travel, the other four cores can
// already start an early step.
PEN_INLINE void report_tile(uint32_t number, uint32_t buffers) {
    uint32_t dispatcher = pen_tile_xy(0, 0);
    bool next_is_early = PEN_SHARED(early.value) == number + 1;
    pen_wait_atomics();
    pen_wait_reads();
    for (uint32_t risc = PEN_NCRISC; risc < PEN_RISC_COUNT; risc++)
        AWAIT(PEN_SHARED(done[risc].value) == number);
    for (uint32_t cb = 0; cb < buffers; cb++) {
        PEN_WORD(PEN_CB_PUSHED(cb)) = 0;
        PEN_WORD(PEN_CB_POPPED(cb)) = 0;
    }
    pen_fence();
    pen_load_now(PEN_CB_POPPED(0));
    uint32_t report = pen_stop_requested() ? REPORT_DONE | REPORT_FAILED : REPORT_DONE;
    if (next_is_early) {
        pen_wait_sent();
        PEN_SHARED(vacated.value) = number;
    }
    pen_wait_writes();
    PEN_SHARED(done[PEN_BRISC].value) = number;
    if (PEN_SELF->xy != dispatcher)
        pen_noc_add(dispatcher, PEN_ADDRESS(&PEN_CONTROL->reports), report);
    PEN_SHARED(vacated.value) = number;
}

// A step is done when all that it started has ended, in the coprocessor and on the NoC.
PEN_FUNCTION void finish_step(uint32_t number, uint32_t buffers) {
    if (PEN_IS_WRITER) {
        report_tile(number, buffers);
    } else {
        drain();
        PEN_SHARED(done[PEN_RISC].value) = number;
    }
}

PEN_INLINE void enter(uint32_t address, const void *arguments) {
    ((void (*)(const void *))(uintptr_t)address)(arguments);
}

PEN_FUNCTION void run_step(uint32_t number) {
    const pen_step *step = &PEN_CONTROL->slots[number % 2];
    uint32_t buffers = step->ring_count, is_early = step->flags & PEN_STEP_EARLY;
    if (is_early && !PEN_IS_MOVER)
        pen_await_buffers();
    PEN_SELF->number = number;
    if (PEN_IS_WRITER && step->flags & PEN_STEP_INVALIDATE_CODE) {
        uint32_t word = PEN_TENSIX_CFG_BASE + 4 * PEN_CFG_WORD(PEN_CFG_IC_INVALIDATE);
        PEN_WORD(word) = PEN_CFG_MASK(PEN_CFG_IC_INVALIDATE);
    }
    if (step->entries[PEN_RISC]) {
        PEN_SELF->step = step;
        open_buffers(step);
        enter(step->entries[PEN_RISC], step->arguments);
    }
    if (is_early)
        AWAIT(pen_has_turn());
    finish_step(number, buffers);
}

#endif
