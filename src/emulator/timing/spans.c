// When each unit, NIU and bank was at work, for a trace.
#include "emulator/timing/model.h"

// Work with shorter pauses than this makes one span, which keeps a trace of a whole model small enough to open.
enum { LEAST_PAUSE = 128 };

void pen_spans_add(pen_timing *timing, pen_grid_xy at, pen_load_part part, uint64_t start, uint64_t cycles) {
    pen_busy_span *span = &timing->spans[at.y][at.x][part];
    if (span->busy && start >= span->end + LEAST_PAUSE) {
        timing->span_watcher(span, timing->span_context);
        span->busy = 0;
    }
    if (!span->busy)
        *span = (pen_busy_span){start, .x = at.x, .y = at.y, .part = part};
    pen_delay_until(&span->end, start + cycles);
    span->busy += cycles;
}

void pen_spans_charge(pen_timing *timing, pen_timed_core *timed, uint32_t pc) {
    uint64_t cycles = timed->time - PEN_MIN(timed->charged, timed->time);
    timed->charged = timed->time;
    if (pc >= PEN_CHARGED_BYTES)
        return;
    pen_charges *charges = &timing->charges[timed->core->risc];
    charges->blocks |= 1ULL << pc / PEN_CHARGED_BLOCK_BYTES;
    charges->instructions[pc / 4].runs++;
    charges->instructions[pc / 4].cycles += cycles;
}

static void hand_over_charges(pen_timing *timing, pen_risc risc) {
    pen_charges *charges = &timing->charges[risc];
    for (; charges->blocks; charges->blocks &= charges->blocks - 1) {
        uint32_t first = (uint32_t)__builtin_ctzll(charges->blocks) * PEN_CHARGED_BLOCK_BYTES;
        for (uint32_t pc = first; pc < first + PEN_CHARGED_BLOCK_BYTES; pc += 4) {
            __auto_type charge = &charges->instructions[pc / 4];
            if (pc && charge->runs)
                timing->span_watcher(
                    &(pen_busy_span){0, charge->cycles, charge->runs, .part = PEN_LOAD_RISCV + risc, .pc = pc},
                    timing->span_context);
            charge->runs = charge->cycles = 0;
        }
    }
}

void pen_emu_watch_spans(pen_emu *emu, pen_span_watcher *watcher, void *context) {
    pen_timing *timing = pen_timing_of(emu);
    if (!timing)
        return;
    for (unsigned place = 0; place < PEN_GRID_HEIGHT * PEN_GRID_WIDTH; place++) {
        pen_busy_span *spans = timing->spans[place / PEN_GRID_WIDTH][place % PEN_GRID_WIDTH];
        for (pen_busy_span *span = spans; span < spans + PEN_LOAD_PARTS; span++) {
            if (span->busy)
                timing->span_watcher(span, timing->span_context);
            span->busy = 0;
        }
    }
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++)
        hand_over_charges(timing, risc);
    timing->span_watcher = watcher;
    timing->span_context = context;
}
