// What the integer instructions compute. `a` is rs1, and `b` is rs2 or the immediate.
#ifndef PEN_EMULATOR_RISCV_INTEGER_H
#define PEN_EMULATOR_RISCV_INTEGER_H

#include <stdint.h>

#include "base/arith.h"
#include "emulator/bus/access.h"
#include "hw/riscv.h"

static inline uint32_t pen_rotate_right(uint32_t a, uint32_t bits) {
    return a >> (bits & 31) | a << (-bits & 31);
}

// Widened, so that INT32_MIN / -1 wraps.
static inline uint32_t pen_rv_div(uint32_t a, uint32_t b) {
    return b ? (uint32_t)((int64_t)(int32_t)a / (int32_t)b) : UINT32_MAX;
}

static inline uint32_t pen_rv_rem(uint32_t a, uint32_t b) {
    return b ? (uint32_t)((int64_t)(int32_t)a % (int32_t)b) : a;
}

static inline uint32_t pen_rv_orc_b(uint32_t a) {
    uint32_t non_zero = (((a & 0x7F7F7F7F) + 0x7F7F7F7F) | a) & 0x80808080;
    return (non_zero >> 7) * 0xFF;
}

// Bit i of `stages` swaps neighbouring groups of 2^i bits.
static inline uint32_t pen_rv_grev(uint32_t a, uint32_t stages) {
    static const uint32_t low_groups[] = {0x55555555, 0x33333333, 0x0F0F0F0F, 0x00FF00FF, 0x0000FFFF};
    for (unsigned i = 0; i < PEN_COUNT(low_groups); i++)
        if (stages >> i & 1)
            a = (a & low_groups[i]) << (1U << i) | (a >> (1U << i) & low_groups[i]);
    return a;
}

// clang-format off
// BOTH names a register form and an immediate form; REGISTER and IMMEDIATE name the only one.
#define PEN_RV_ARITHMETIC(BOTH, REGISTER, IMMEDIATE)                        \
    BOTH(ADD, ADDI, a + b)                                                  \
    BOTH(SLT, SLTI, (int32_t)a < (int32_t)b)                                \
    BOTH(SLTU, SLTIU, a < b)                                                \
    BOTH(XOR, XORI, a ^ b)                                                  \
    BOTH(OR, ORI, a | b)                                                    \
    BOTH(AND, ANDI, a & b)                                                  \
    BOTH(SLL, SLLI, a << (b & 31))                                          \
    BOTH(SRL, SRLI, a >> (b & 31))                                          \
    BOTH(SRA, SRAI, (uint32_t)((int32_t)a >> (b & 31)))                     \
    BOTH(ROR, RORI, pen_rotate_right(a, b))                                 \
    REGISTER(SUB, a - b)                                                    \
    REGISTER(MUL, a * b)                                                    \
    REGISTER(MULH, (uint32_t)((int64_t)(int32_t)a * (int32_t)b >> 32))      \
    REGISTER(MULHSU, (uint32_t)((int64_t)(int32_t)a * (int64_t)b >> 32))    \
    REGISTER(MULHU, (uint32_t)((uint64_t)a * b >> 32))                      \
    REGISTER(DIV, pen_rv_div(a, b))                                         \
    REGISTER(DIVU, b ? a / b : UINT32_MAX)                                  \
    REGISTER(REM, pen_rv_rem(a, b))                                         \
    REGISTER(REMU, b ? a % b : a)                                           \
    REGISTER(SH1ADD, (a << 1) + b)                                          \
    REGISTER(SH2ADD, (a << 2) + b)                                          \
    REGISTER(SH3ADD, (a << 3) + b)                                          \
    REGISTER(MIN, (uint32_t)PEN_MIN((int32_t)a, (int32_t)b))                \
    REGISTER(MINU, PEN_MIN(a, b))                                           \
    REGISTER(MAX, (uint32_t)PEN_MAX((int32_t)a, (int32_t)b))                \
    REGISTER(MAXU, PEN_MAX(a, b))                                           \
    REGISTER(XNOR, ~(a ^ b))                                                \
    REGISTER(ORN, a | ~b)                                                   \
    REGISTER(ANDN, a & ~b)                                                  \
    REGISTER(ROL, pen_rotate_right(a, -b))                                  \
    REGISTER(PACK, (uint16_t)a | b << 16)                                   \
    IMMEDIATE(LUI, b)                                                       \
    IMMEDIATE(AUIPC, b)                                                     \
    IMMEDIATE(GREVI, pen_rv_grev(a, b))                                     \
    IMMEDIATE(CLZ, a ? (uint32_t)__builtin_clz(a) : 32)                     \
    IMMEDIATE(CTZ, a ? (uint32_t)__builtin_ctz(a) : 32)                     \
    IMMEDIATE(CPOP, (uint32_t)__builtin_popcount(a))                        \
    IMMEDIATE(SEXT_B, (uint32_t)(int8_t)a)                                  \
    IMMEDIATE(SEXT_H, (uint32_t)(int16_t)a)                                 \
    IMMEDIATE(ZEXT_H, (uint16_t)a)                                          \
    IMMEDIATE(ORC_B, pen_rv_orc_b(a))                                       \
    IMMEDIATE(REV8, __builtin_bswap32(a))                                   \
    IMMEDIATE(BREV8, pen_rv_grev(a, 7))

#define PEN_RV_BRANCHES(X)              \
    X(BEQ, a == b)                      \
    X(BNE, a != b)                      \
    X(BLT, (int32_t)a < (int32_t)b)     \
    X(BGE, (int32_t)a >= (int32_t)b)    \
    X(BLTU, a < b)                      \
    X(BGEU, a >= b)

#define PEN_RV_LOADS(X) X(LW, uint32_t) X(LH, int16_t) X(LHU, uint16_t) X(LB, int8_t) X(LBU, uint8_t)
#define PEN_RV_STORES(X) X(SW, uint32_t) X(SH, uint16_t) X(SB, uint8_t)
// clang-format on

// pen_rv_compute_ADD(a, b) and so on.
#define PEN_RV_DEFINE(name, value)                                         \
    static inline uint32_t pen_rv_compute_##name(uint32_t a, uint32_t b) { \
        (void)a, (void)b;                                                  \
        return value;                                                      \
    }
#define PEN_RV_DEFINE_BOTH(name, immediate, value) PEN_RV_DEFINE(name, value) PEN_RV_DEFINE(immediate, value)
PEN_RV_ARITHMETIC(PEN_RV_DEFINE_BOTH, PEN_RV_DEFINE, PEN_RV_DEFINE)
PEN_RV_BRANCHES(PEN_RV_DEFINE)
#undef PEN_RV_DEFINE_BOTH
#undef PEN_RV_DEFINE

// What an AMO leaves in memory.
static inline uint32_t pen_rv_amo(pen_rv_opcode opcode, uint32_t old, uint32_t operand) {
    switch (opcode) {
    case PEN_RV_AMOADD_W: return old + operand;
    case PEN_RV_AMOXOR_W: return old ^ operand;
    case PEN_RV_AMOOR_W: return old | operand;
    case PEN_RV_AMOAND_W: return old & operand;
    case PEN_RV_AMOMIN_W: return pen_rv_compute_MIN(old, operand);
    case PEN_RV_AMOMAX_W: return pen_rv_compute_MAX(old, operand);
    case PEN_RV_AMOMINU_W: return pen_rv_compute_MINU(old, operand);
    case PEN_RV_AMOMAXU_W: return pen_rv_compute_MAXU(old, operand);
    default: return operand;
    }
}

#endif
