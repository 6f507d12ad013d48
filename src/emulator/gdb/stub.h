// The stub's state. stub.c stops the chip, and commands.c answers GDB meanwhile.
#ifndef PEN_EMULATOR_GDB_STUB_H
#define PEN_EMULATOR_GDB_STUB_H

#include "emulator/chip/chip.h"
#include "emulator/gdb/images.h"

enum { PEN_GDB_BREAKPOINTS = 256 };
enum { PEN_GDB_SIGINT = 2, PEN_GDB_SIGTRAP = 5, PEN_GDB_SIGABRT = 6 };

typedef struct {
    pen_observer observer;
    pen_emu *emu;
    pen_tile *tile;
    pen_risc selected, stopped; // the core whose registers GDB means, and the one that it was last told of
    unsigned signal;            // of that stop
    unsigned stepping;          // mask of the cores that stop after their next instruction
    unsigned breakpoint_count;
    uint32_t breakpoints[PEN_GDB_BREAKPOINTS];
    uint32_t written_start, written_end; // by the host, since the images were last looked for
    uint32_t turns;
    bool halted; // and no core has run since
    pen_gdb_images images;
    pen_gdb_link link;
} pen_gdb;

// Answers GDB until it resumes the chip or leaves.
void pen_gdb_serve(pen_gdb *gdb);

// Adds the last stop to the reply.
void pen_gdb_add_stop(pen_gdb *gdb);

#endif
