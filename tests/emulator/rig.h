// An emulated chip reached through one window, and an assembler for small programs to run on it.
#ifndef PEN_TESTS_EMULATOR_RIG_H
#define PEN_TESTS_EMULATOR_RIG_H

#include "tests/support/test.h"

#include "base/arith.h"
#include "emulator/emulator.h"
#include "hw/grid.h"
#include "hw/noc.h"
#include "hw/riscv.h"
#include "hw/tile.h"

// Tiles are translated PEN_NOC_XY.
enum { FIRST = PEN_NOC_XY(1, 2), SECOND = PEN_NOC_XY(2, 2), FAR = PEN_NOC_XY(14, 11) };
enum { BANK = PEN_NOC_XY(17, 12), PCIE = PEN_NOC_XY(19, 24), ARC = PEN_NOC_XY(8, 0) };
enum { TILES = PEN_GRID_COLUMNS * PEN_GRID_ROWS };

// Places in L1 that no program's code reaches.
enum { FLAG = 0x20000, RESULT = 0x20100, DATA = 0x30000 };

uint32_t nth_tile(unsigned n);

pen_emu *open_chip(const char *board, unsigned threads);
pen_status try_read(pen_emu *emu, uint32_t tile, uint64_t address, void *data, size_t bytes, pen_error *err);
pen_status try_write(pen_emu *emu, uint32_t tile, uint64_t address, const void *data, size_t bytes, pen_error *err);
uint32_t peek(pen_emu *emu, uint32_t tile, uint64_t address);
void poke(pen_emu *emu, uint32_t tile, uint64_t address, uint32_t value);

// Clocks the chip until it is idle or reports a fault. The test fails if neither comes.
pen_status try_settle(pen_emu *emu, pen_error *err);
void settle(pen_emu *emu);

// Registers. The helpers below overwrite T0 and T1.
enum { ZERO, RA, SP, T0 = 5, T1, A0 = 10, A1, A2, A3 };

typedef struct {
    uint32_t words[2048];
    uint32_t count;
} program;

// Takes the operands that the instruction has. For a jump or branch, `imm` is the index of the target.
void emit(program *p, pen_rv_opcode opcode, unsigned rd, unsigned rs1, unsigned rs2, uint32_t imm);
void emit_word(program *p, uint32_t word);
void emit_constant(program *p, unsigned rd, uint32_t value);
void emit_load(program *p, unsigned rd, uint32_t address);
void emit_store(program *p, uint32_t address, unsigned rs);
void emit_store_constant(program *p, uint32_t address, uint32_t value);
void emit_await_at_least(program *p, uint32_t address, unsigned rs);
void emit_halt(program *p);

// The registers of a NoC request.
typedef struct {
    unsigned noc;
    uint32_t control;
    uint32_t targ_xy, ret_xy;
    uint64_t targ, ret, length; // or the byte mask, or the atomic operation
    uint32_t data;
} request;

void emit_request(program *p, request r);

// Ends the program with a halt, loads it at the core's reset pc, and restarts that core.
void start(pen_emu *emu, uint32_t tile, pen_risc risc, program *p);
void restart(pen_emu *emu, uint32_t tile, pen_risc risc);

// Starts a program that makes one request, and settles.
pen_status try_request(pen_emu *emu, uint32_t tile, request r, pen_error *err);

#endif
