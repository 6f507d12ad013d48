// A stub for GDB's remote protocol. GDB sees one tile at a time, with its five cores as threads, and the whole chip
// stands still while GDB has it.
#ifndef PEN_EMULATOR_GDB_H
#define PEN_EMULATOR_GDB_H

#include "emulator/emulator.h"

// If PENROSE_GDB is set, waits for a debugger on that port of the loopback interface, and serves it until it continues.
pen_status pen_gdb_open(pen_emu *emu, pen_error *err);

#endif
