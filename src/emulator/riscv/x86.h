// The few x86-64 encodings that translate.c needs. Operands have 32 bits unless the opcode has X86_WIDE.
#ifndef PEN_EMULATOR_RISCV_X86_H
#define PEN_EMULATOR_RISCV_X86_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { X86_AX, X86_CX, X86_DX, X86_BX, X86_SP, X86_BP, X86_SI, X86_DI, X86_R12 = 12, X86_R13, X86_R14, X86_R15 };

// An opcode is its last byte, with these.
enum { X86_ESCAPED = 0x100, X86_WIDE = 0x200, X86_16_BIT = 0x400 };
enum {
    X86_LOAD = 0x8B,
    X86_LOAD_U8 = X86_ESCAPED | 0xB6,
    X86_LOAD_U16 = X86_ESCAPED | 0xB7,
    X86_LOAD_I8 = X86_ESCAPED | 0xBE,
    X86_LOAD_I16 = X86_ESCAPED | 0xBF,
    X86_STORE = 0x89,
    X86_STORE_16 = X86_16_BIT | 0x89,
    X86_STORE_8 = 0x88,
    X86_STORE_CONSTANT = 0xC7,
    X86_LEA = 0x8D,
    X86_TEST = 0x85,
    X86_TEST_BYTE_CONSTANT = 0xF6,
    X86_MULTIPLY = X86_ESCAPED | 0xAF,
    X86_SET_IF = X86_ESCAPED | 0x90, // plus a condition
    X86_SHIFT_BY_CONSTANT = 0xC1,
    X86_SHIFT_BY_CL = 0xD3,
    X86_INDIRECT = 0xFF,
    X86_PUSH = 0x50,
    X86_POP = 0x58,
    X86_CONSTANT = 0xB8,
    X86_RETURN = 0xC3,
};

// What stands in place of the register in an opcode that has several operations.
enum { X86_ADD = 0, X86_OR = 1, X86_AND = 4, X86_SUB = 5, X86_XOR = 6, X86_CMP = 7 };
enum { X86_ROL = 0, X86_ROR = 1, X86_SHL = 4, X86_SHR = 5, X86_SAR = 7 };
enum { X86_CALL = 2, X86_JUMP = 4 };

typedef enum {
    X86_BELOW = 2,
    X86_NOT_BELOW,
    X86_EQUAL,
    X86_NOT_EQUAL,
    X86_LESS = 12,
    X86_NOT_LESS,
    X86_NOT_GREATER,
    X86_ALWAYS = 16,
} x86_condition;

// A register, or memory at base + (index << shift) + offset. SP cannot be an index, and so stands for none.
typedef struct {
    bool is_memory;
    uint8_t base, index, shift;
    int32_t offset;
} x86_operand;

static inline x86_operand x86_register(unsigned reg) {
    return (x86_operand){.base = (uint8_t)reg, .index = X86_SP};
}

static inline x86_operand x86_indexed(unsigned base, unsigned index, unsigned shift, int64_t offset) {
    return (x86_operand){true, (uint8_t)base, (uint8_t)index, (uint8_t)shift, (int32_t)offset};
}

static inline x86_operand x86_at(unsigned base, int64_t offset) {
    return x86_indexed(base, X86_SP, 0, offset);
}

// Every function writes at `*at` and moves it on.

static inline void x86_bytes(uint8_t **at, uint64_t value, size_t count) {
    memcpy(*at, &value, count);
    *at += count;
}

static inline bool x86_is_short(int32_t value) {
    return value == (int8_t)value;
}

static inline void x86_opcode(uint8_t **at, unsigned opcode, unsigned reg, x86_operand operand) {
    enum { OPERAND_SIZE = 0x66, REX = 0x40, ESCAPE = 0x0F };
    unsigned rex = (opcode & X86_WIDE ? 8 : 0) | reg / 8 << 2 | operand.index / 8U << 1 | operand.base / 8U;
    if (opcode & X86_16_BIT)
        x86_bytes(at, OPERAND_SIZE, 1);
    if (rex)
        x86_bytes(at, REX | rex, 1);
    if (opcode & X86_ESCAPED)
        x86_bytes(at, ESCAPE, 1);
    x86_bytes(at, opcode, 1);
}

static inline void x86_emit(uint8_t **at, unsigned opcode, unsigned reg, x86_operand operand) {
    enum { SHORT_OFFSET = 1, LONG_OFFSET = 2, DIRECT = 3 };
    x86_opcode(at, opcode, reg, operand);
    unsigned mode = !operand.is_memory ? DIRECT : x86_is_short(operand.offset) ? SHORT_OFFSET : LONG_OFFSET;
    bool scaled = operand.is_memory && (operand.index != X86_SP || operand.base % 8 == X86_SP);
    x86_bytes(at, mode << 6 | reg % 8 << 3 | (scaled ? X86_SP : operand.base % 8U), 1);
    if (scaled)
        x86_bytes(at, (unsigned)operand.shift << 6 | operand.index % 8U << 3 | operand.base % 8U, 1);
    if (operand.is_memory)
        x86_bytes(at, (uint32_t)operand.offset, mode == SHORT_OFFSET ? 1 : 4);
}

// X86_PUSH, X86_POP, and X86_CONSTANT without its value.
static inline void x86_emit_short(uint8_t **at, unsigned opcode, unsigned reg) {
    x86_opcode(at, opcode + reg % 8, 0, x86_register(reg));
}

static inline void x86_constant(uint8_t **at, unsigned reg, uint64_t value) {
    bool wide = value > UINT32_MAX;
    x86_emit_short(at, X86_CONSTANT | (wide ? X86_WIDE : 0), reg);
    x86_bytes(at, value, wide ? 8 : 4);
}

static inline void x86_store_constant(uint8_t **at, x86_operand operand, uint32_t value) {
    x86_emit(at, X86_STORE_CONSTANT, 0, operand);
    x86_bytes(at, value, 4);
}

// reg = reg OPERATION operand, for X86_ADD to X86_CMP.
static inline void x86_arithmetic(uint8_t **at, unsigned operation, unsigned reg, x86_operand operand) {
    x86_emit(at, operation << 3 | 3, reg, operand);
}

static inline void x86_arithmetic_constant(uint8_t **at, unsigned operation, x86_operand operand, uint32_t value) {
    enum { WITH_WORD = 0x81, WITH_BYTE = 0x83 };
    bool is_short = x86_is_short((int32_t)value);
    x86_emit(at, is_short ? WITH_BYTE : WITH_WORD, operation, operand);
    x86_bytes(at, value, is_short ? 1 : 4);
}

static inline void x86_shift(uint8_t **at, unsigned operation, unsigned reg, unsigned bits) {
    x86_emit(at, X86_SHIFT_BY_CONSTANT, operation, x86_register(reg));
    x86_bytes(at, bits, 1);
}

// Aims the jump that ends at `end`.
static inline void x86_aim(uint8_t *end, const uint8_t *target) {
    int32_t distance = (int32_t)(target - end);
    memcpy(end - sizeof distance, &distance, sizeof distance);
}

// Returns its end, for x86_aim.
static inline uint8_t *x86_jump(uint8_t **at, x86_condition condition, const uint8_t *target) {
    enum { JUMP = 0xE9, JUMP_IF = X86_ESCAPED | 0x80 };
    x86_opcode(at, condition == X86_ALWAYS ? JUMP : JUMP_IF + condition, 0, x86_register(X86_AX));
    *at += sizeof(int32_t);
    x86_aim(*at, target);
    return *at;
}

#endif
