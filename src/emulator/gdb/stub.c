#include "emulator/gdb/stub.h"

#include <stdlib.h>

#include "base/error.h"
#include "emulator/gdb/gdb.h"

enum { TURNS_PER_LOOK = 256 }; // for Ctrl-C

static void stop(pen_gdb *gdb, pen_risc risc, unsigned signal, const char *reason) {
    gdb->selected = gdb->stopped = risc;
    gdb->signal = signal;
    gdb->stepping = 0;
    pen_gdb_add_stop(gdb);
    pen_gdb_add(&gdb->link, "%s", reason);
    pen_gdb_send(&gdb->link);
    pen_gdb_serve(gdb);
}

static void stop_if_asked(pen_gdb *gdb, const pen_core *core) {
    bool asked = gdb->stepping >> core->risc & 1;
    for (unsigned i = 0; i < gdb->breakpoint_count; i++)
        asked |= gdb->breakpoints[i] == core->pc;
    if (asked)
        stop(gdb, core->risc, PEN_GDB_SIGTRAP, "");
}

// Stopping after an instruction, and not before the next, leaves GDB free to change the pc.
static void on_retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    (void)op, (void)address;
    pen_gdb *gdb = (pen_gdb *)self;
    gdb->halted = false;
    if (core->agent.tile == gdb->tile)
        stop_if_asked(gdb, core);
}

static void look_for_images(pen_gdb *gdb) {
    uint32_t start = gdb->written_start, end = gdb->written_end;
    gdb->written_start = PEN_L1_BYTES;
    gdb->written_end = 0;
    if (start < end && pen_gdb_images_locate(&gdb->images, gdb->tile->l1, start, end))
        stop(gdb, gdb->stopped, PEN_GDB_SIGTRAP, "library:;");
}

static void on_reset(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left) {
    (void)entered;
    pen_gdb *gdb = (pen_gdb *)self;
    look_for_images(gdb);
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++)
        if (tile == gdb->tile && left & PEN_SOFT_RESET_BIT(risc))
            stop_if_asked(gdb, &tile->cores[risc]);
}

static void on_packet(pen_observer *self, const pen_packet *packet) {
    pen_gdb *gdb = (pen_gdb *)self;
    const pen_receivers *to = &packet->receivers;
    if (packet->tile || packet->kind != PEN_PACKET_WRITE || packet->address >= PEN_L1_BYTES ||
        !(to->rows >> gdb->tile->row & to->xs >> gdb->tile->noc0.x & 1))
        return;
    gdb->written_start = PEN_MIN(gdb->written_start, (uint32_t)packet->address);
    gdb->written_end = (uint32_t)PEN_MAX(gdb->written_end, PEN_MIN(packet->address + packet->bytes, PEN_L1_BYTES));
}

static bool on_turn(pen_observer *self, pen_tile *tile) {
    (void)tile;
    pen_gdb *gdb = (pen_gdb *)self;
    look_for_images(gdb);
    if (++gdb->turns % TURNS_PER_LOOK == 0 && pen_gdb_is_interrupted(&gdb->link))
        stop(gdb, gdb->stopped, PEN_GDB_SIGINT, "");
    return true;
}

// Shows the debugger why the host is about to give up, and serves it until it continues.
static void on_failing(pen_observer *self, const char *message) {
    pen_gdb *gdb = (pen_gdb *)self;
    if (gdb->halted)
        return;
    gdb->halted = true;
    pen_risc risc = gdb->stopped;
    for (pen_risc other = 0; other < PEN_RISC_COUNT; other++)
        if (gdb->tile->cores[other].state == PEN_CORE_FAULTED)
            risc = other;
    pen_gdb_print(&gdb->link, "penrose: %s", message);
    stop(gdb, risc, PEN_GDB_SIGABRT, "");
}

static void on_close(pen_observer *self) {
    pen_gdb *gdb = (pen_gdb *)self;
    pen_gdb_add(&gdb->link, "W00");
    pen_gdb_send(&gdb->link);
    pen_gdb_is_interrupted(&gdb->link); // closing with acknowledgements unread would reset the connection
    pen_gdb_disconnect(&gdb->link);
    free(gdb);
}

pen_status pen_gdb_open(pen_emu *emu, pen_error *err) {
    const char *setting = getenv("PENROSE_GDB");
    if (!setting || !*setting)
        return PEN_OK;
    char *end;
    unsigned long port = strtoul(setting, &end, 10);
    if (*end || port < 1 || port > UINT16_MAX)
        return pen_fail(err, PEN_ERR_ARGUMENT, "PENROSE_GDB is \"%s\", not a port from 1 to %d", setting, UINT16_MAX);
    pen_gdb *gdb = calloc(1, sizeof *gdb);
    if (!gdb)
        return pen_fail_no_memory(err);
    pen_status status = pen_gdb_accept(&gdb->link, (uint16_t)port, err);
    if (status != PEN_OK) {
        free(gdb);
        return status;
    }
    gdb->observer = (pen_observer){.close = on_close,
                                   .turn = on_turn,
                                   .retired = on_retired,
                                   .packet = on_packet,
                                   .reset = on_reset,
                                   .failing = on_failing};
    gdb->emu = emu;
    gdb->tile = &emu->array.tiles[pen_board_node(&emu->bus.board, 0, PEN_NOC_XY(1, PEN_GRID_FIRST_ROW_Y)).index];
    gdb->signal = PEN_GDB_SIGTRAP;
    pen_emu_add_observer(emu, &gdb->observer);
    pen_gdb_serve(gdb);
    return PEN_OK;
}
