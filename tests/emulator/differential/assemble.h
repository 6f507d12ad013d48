// RISC-V encodings, and the short sequences that every generator needs. The sequences clobber ADDRESS and VALUE.
#ifndef DIFFERENTIAL_ASSEMBLE_H
#define DIFFERENTIAL_ASSEMBLE_H

#include "program.h"

enum { ZERO, RA, FREE_REGISTERS = 26, CHECKSUM = 26, OUTER, INNER, SCRATCH, ADDRESS, VALUE, REGISTERS };

// Instructions with every operand zero.
enum {
    RV_LUI = 0x37,
    RV_AUIPC = 0x17,
    RV_JAL = 0x6f,
    RV_JALR = 0x67,
    RV_BEQ = 0x63,
    RV_BNE = 0x1063,
    RV_LW = 0x2003,
    RV_SW = 0x2023,
    RV_FLW = 0x2007,
    RV_FSW = 0x2027,
    RV_ADDI = 0x13,
    RV_SLLI = 0x1013,
    RV_SLTIU = 0x3013,
    RV_ANDI = 0x7013,
    RV_RORI = 0x60005013,
    RV_ADD = 0x33,
    RV_AMOADD = 0x202f,
    RV_FMV_X_W = 0xe0000053,
    RV_FMV_W_X = 0xf0000053,
    RV_FENCE = 0x0ff0000f,
};

static inline uint32_t encode_r(uint32_t base, unsigned rd, unsigned rs1, unsigned rs2) {
    return base | rd << 7 | rs1 << 15 | rs2 << 20;
}

static inline uint32_t encode_i(uint32_t base, unsigned rd, unsigned rs1, uint32_t immediate) {
    return encode_r(base, rd, rs1, 0) | immediate << 20;
}

static inline uint32_t encode_s(uint32_t base, unsigned value, unsigned rs1, uint32_t offset) {
    return encode_r(base, offset & 31, rs1, value) | offset >> 5 << 25;
}

static inline uint32_t encode_b(uint32_t base, unsigned rs1, unsigned rs2, uint32_t offset) {
    return encode_s(base, rs2, rs1, (offset & 0x7fe) | (offset >> 11 & 1) | (offset >> 12 & 1) << 11);
}

// Leaves the low 12 bits, which the next instruction takes as a signed immediate.
static inline uint32_t encode_upper(unsigned rd, uint32_t value) {
    return encode_r(RV_LUI, rd, 0, 0) | ((value + 0x800) & 0xfffff000);
}

static inline uint32_t encode_jal(unsigned rd, uint32_t offset) {
    return RV_JAL | rd << 7 | (offset & 0xff000) | (offset >> 11 & 1) << 20 | (offset & 0x7fe) << 20 |
           (offset >> 20 & 1) << 31;
}

// The bytes from the next instruction to word `target`.
static inline uint32_t offset_to(const core *c, unsigned target) {
    return 4 * (target - c->count);
}

// A line of the listing, marked with the core.
__attribute__((format(printf, 3, 4))) void note_core(program *p, const core *c, const char *format, ...);

void emit(program *p, core *c, uint32_t word);
void fence(program *p, core *c);
void load_constant(program *p, core *c, unsigned reg, uint32_t value);
void load_word(program *p, core *c, unsigned reg, uint32_t address);
void store_word(program *p, core *c, unsigned reg, uint32_t address);
void store_constant(program *p, core *c, uint32_t address, uint32_t value);
// Clobbers INNER too.
void poll_until(program *p, core *c, uint32_t address, uint32_t value);
// The host observes what the core loads from `address` at this point.
void record_word(program *p, core *c, uint32_t address, const char *what);

// begin_loop's result goes to end_loop.
unsigned begin_loop(program *p, core *c, unsigned counter, uint32_t rounds);
void end_loop(program *p, core *c, unsigned counter, unsigned start);

#endif
