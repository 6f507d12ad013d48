// emu:BOARD, the built-in emulator.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "driver/transport/simulated.h"
#include "emulator/emulator.h"

enum { CYCLES_PER_ROUND = 1 << 16 };
#define LONGEST_ROUND_SECONDS 0.02 // between rounds the caller sees its deadline, and a request to cancel

typedef struct {
    pen_simulated sim;
    pen_emu *emu;
    pen_emu_core_state states[PEN_MAX_CORES];
} emu_transport;

static uint32_t config_read(pen_simulated *sim, uint32_t offset) {
    return pen_emu_config_read(((emu_transport *)sim)->emu, offset);
}

static pen_status bus_read(pen_simulated *sim, uint64_t address, void *data, size_t bytes, pen_error *err) {
    return pen_emu_read(((emu_transport *)sim)->emu, address, data, bytes, err);
}

static pen_status bus_write(pen_simulated *sim, uint64_t address, const void *data, size_t bytes, pen_error *err) {
    return pen_emu_write(((emu_transport *)sim)->emu, address, data, bytes, err);
}

static pen_status advance(pen_transport *transport, uint64_t round, bool *idle, pen_error *err) {
    (void)round;
    return pen_emu_clock_for(((emu_transport *)transport)->emu, CYCLES_PER_ROUND, LONGEST_ROUND_SECONDS, idle, err);
}

static double read_seconds(pen_transport *transport) {
    return pen_emu_seconds(((emu_transport *)transport)->emu);
}

static size_t list_cores(pen_transport *transport, pen_core_state states[PEN_MAX_CORES]) {
    emu_transport *self = (emu_transport *)transport;
    size_t count = pen_emu_cores(self->emu, self->states, PEN_MAX_CORES);
    for (size_t i = 0; i < count; i++) {
        const pen_emu_core_state *state = &self->states[i];
        states[i] = (pen_core_state){.tile = {state->x, state->y}, .core = state->core, .pc = state->pc};
        snprintf(states[i].waiting_for, sizeof states[i].waiting_for, "%s", state->waiting_for);
    }
    return count;
}

static bool read_load(pen_transport *transport, pen_load *load) {
    return pen_emu_load(((emu_transport *)transport)->emu, load);
}

static void watch_spans(pen_transport *transport, pen_span_watcher *watcher, void *context) {
    pen_emu_watch_spans(((emu_transport *)transport)->emu, watcher, context);
}

static bool checks(pen_transport *transport) {
    return pen_emu_checks(((emu_transport *)transport)->emu);
}

static pen_status guard(pen_transport *transport, const pen_guard *guards, size_t count, pen_error *err) {
    return pen_emu_guard(((emu_transport *)transport)->emu, guards, count, err);
}

static void close_emu(pen_transport *transport) {
    pen_emu_close(((emu_transport *)transport)->emu);
    free(transport);
}

// "BOARD" or "BOARD,timing".
static pen_status open_board(const char *name, pen_emu **emu, pen_error *err) {
    const char *option = strrchr(name, ',');
    bool timing = option && strcmp(option, ",timing") == 0;
    char board[sizeof((pen_chip_info *)0)->name];
    snprintf(board, sizeof board, "%.*s", (int)(timing ? (size_t)(option - name) : strlen(name)), name);
    return pen_emu_open(&(pen_emu_options){.board = board, .timing = timing}, emu, err);
}

pen_status pen_open_emu(const char *board, pen_transport **transport, pen_error *err) {
    static const pen_transport_ops ops = {PEN_SIMULATED_OPS,   .advance = advance, .seconds = read_seconds,
                                          .cores = list_cores, .load = read_load,  .watch_spans = watch_spans,
                                          .checks = checks,    .guard = guard,     .close = close_emu};
    static const pen_bus bus = {config_read, bus_read, bus_write};
    pen_emu *emu;
    PEN_TRY(open_board(board, &emu, err));
    emu_transport *self = malloc(sizeof *self);
    if (!self) {
        pen_emu_close(emu);
        return pen_fail_no_memory(err);
    }
    self->emu = emu;
    pen_emu_set_host_memory(emu, (pen_emu_host_memory){self, pen_pinned_read, pen_pinned_write});
    pen_simulated_init(&self->sim, &ops, &bus);
    *transport = &self->sim.base;
    return PEN_OK;
}
