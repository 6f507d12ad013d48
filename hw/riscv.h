// The instructions of the baby RISC-V cores (BlackholeA0/TensixTile/BabyRISCV/InstructionSet), less Zfh and V.
#ifndef PEN_HW_RISCV_H
#define PEN_HW_RISCV_H

#include <stdbool.h>
#include <stdint.h>

// Name, the bits that identify an instruction, and its operands in the assembler's order:
//   d s t   integer rd, rs1, rs2        D S T U   floating-point rd, rs1, rs2, rs3
//   i       immediate                   a         address of a jump or branch
//   c       CSR number                  z         rs1 as a number
#define PEN_RV_FORMATS(F)           \
    F(R, 0xFE00707F, "d,s,t")       \
    F(I, 0x0000707F, "d,s,i")       \
    F(SHIFT, 0xFE00707F, "d,s,i")   \
    F(UNARY, 0xFFF0707F, "d,s")     \
    F(UPPER, 0x0000007F, "d,i")     \
    F(LOAD, 0x0000707F, "d,i(s)")   \
    F(STORE, 0x0000707F, "t,i(s)")  \
    F(BRANCH, 0x0000707F, "s,t,a")  \
    F(JUMP, 0x0000007F, "d,a")      \
    F(AMO, 0xF800707F, "d,t,(s)")   \
    F(FENCE, 0x0000707F, "")        \
    F(EXACT, 0xFFFFFFFF, "")        \
    F(CSR, 0x0000707F, "d,c,s")     \
    F(CSRI, 0x0000707F, "d,c,z")    \
    F(FLOAD, 0x0000707F, "D,i(s)")  \
    F(FSTORE, 0x0000707F, "T,i(s)") \
    F(FMA, 0x0600007F, "D,S,T,U")   \
    F(FROUND, 0xFE00007F, "D,S,T")  \
    F(FEXACT, 0xFE00707F, "D,S,T")  \
    F(FCMP, 0xFE00707F, "d,S,T")    \
    F(FTOI, 0xFFF0007F, "d,S")      \
    F(FTOX, 0xFFF0707F, "d,S")      \
    F(ITOF, 0xFFF0007F, "D,s")      \
    F(XTOF, 0xFFF0707F, "D,s")

// Name, mnemonic, format, and the value of the identifying bits. The first row that matches is the instruction.
#define PEN_RV_INSTRUCTIONS(X)                  \
    X(ADDI, "addi", I, 0x00000013)              \
    X(SLTI, "slti", I, 0x00002013)              \
    X(SLTIU, "sltiu", I, 0x00003013)            \
    X(XORI, "xori", I, 0x00004013)              \
    X(ORI, "ori", I, 0x00006013)                \
    X(ANDI, "andi", I, 0x00007013)              \
    X(LW, "lw", LOAD, 0x00002003)               \
    X(LB, "lb", LOAD, 0x00000003)               \
    X(LH, "lh", LOAD, 0x00001003)               \
    X(LBU, "lbu", LOAD, 0x00004003)             \
    X(LHU, "lhu", LOAD, 0x00005003)             \
    X(SW, "sw", STORE, 0x00002023)              \
    X(SB, "sb", STORE, 0x00000023)              \
    X(SH, "sh", STORE, 0x00001023)              \
    X(BEQ, "beq", BRANCH, 0x00000063)           \
    X(BNE, "bne", BRANCH, 0x00001063)           \
    X(BLT, "blt", BRANCH, 0x00004063)           \
    X(BGE, "bge", BRANCH, 0x00005063)           \
    X(BLTU, "bltu", BRANCH, 0x00006063)         \
    X(BGEU, "bgeu", BRANCH, 0x00007063)         \
    X(LUI, "lui", UPPER, 0x00000037)            \
    X(AUIPC, "auipc", UPPER, 0x00000017)        \
    X(JAL, "jal", JUMP, 0x0000006F)             \
    X(JALR, "jalr", LOAD, 0x00000067)           \
    X(FENCE, "fence", FENCE, 0x0000000F)        \
    X(SLLI, "slli", SHIFT, 0x00001013)          \
    X(SRLI, "srli", SHIFT, 0x00005013)          \
    X(SRAI, "srai", SHIFT, 0x40005013)          \
    X(ADD, "add", R, 0x00000033)                \
    X(SUB, "sub", R, 0x40000033)                \
    X(SLL, "sll", R, 0x00001033)                \
    X(SLT, "slt", R, 0x00002033)                \
    X(SLTU, "sltu", R, 0x00003033)              \
    X(XOR, "xor", R, 0x00004033)                \
    X(SRL, "srl", R, 0x00005033)                \
    X(SRA, "sra", R, 0x40005033)                \
    X(OR, "or", R, 0x00006033)                  \
    X(AND, "and", R, 0x00007033)                \
    X(MUL, "mul", R, 0x02000033)                \
    X(MULH, "mulh", R, 0x02001033)              \
    X(MULHSU, "mulhsu", R, 0x02002033)          \
    X(MULHU, "mulhu", R, 0x02003033)            \
    X(DIV, "div", R, 0x02004033)                \
    X(DIVU, "divu", R, 0x02005033)              \
    X(REM, "rem", R, 0x02006033)                \
    X(REMU, "remu", R, 0x02007033)              \
    X(SH1ADD, "sh1add", R, 0x20002033)          \
    X(SH2ADD, "sh2add", R, 0x20004033)          \
    X(SH3ADD, "sh3add", R, 0x20006033)          \
    X(MIN, "min", R, 0x0A004033)                \
    X(MINU, "minu", R, 0x0A005033)              \
    X(MAX, "max", R, 0x0A006033)                \
    X(MAXU, "maxu", R, 0x0A007033)              \
    X(XNOR, "xnor", R, 0x40004033)              \
    X(ORN, "orn", R, 0x40006033)                \
    X(ANDN, "andn", R, 0x40007033)              \
    X(ROL, "rol", R, 0x60001033)                \
    X(ROR, "ror", R, 0x60005033)                \
    X(ZEXT_H, "zext.h", UNARY, 0x08004033)      \
    X(PACK, "pack", R, 0x08004033)              \
    X(RORI, "rori", SHIFT, 0x60005013)          \
    X(CLZ, "clz", UNARY, 0x60001013)            \
    X(CTZ, "ctz", UNARY, 0x60101013)            \
    X(CPOP, "cpop", UNARY, 0x60201013)          \
    X(SEXT_B, "sext.b", UNARY, 0x60401013)      \
    X(SEXT_H, "sext.h", UNARY, 0x60501013)      \
    X(ORC_B, "orc.b", UNARY, 0x28705013)        \
    X(REV8, "rev8", UNARY, 0x69805013)          \
    X(BREV8, "brev8", UNARY, 0x68705013)        \
    X(GREVI, "grevi", SHIFT, 0x68005013)        \
    X(AMOADD_W, "amoadd.w", AMO, 0x0000202F)    \
    X(AMOXOR_W, "amoxor.w", AMO, 0x2000202F)    \
    X(AMOOR_W, "amoor.w", AMO, 0x4000202F)      \
    X(AMOAND_W, "amoand.w", AMO, 0x6000202F)    \
    X(AMOMIN_W, "amomin.w", AMO, 0x8000202F)    \
    X(AMOMAX_W, "amomax.w", AMO, 0xA000202F)    \
    X(AMOMINU_W, "amominu.w", AMO, 0xC000202F)  \
    X(AMOMAXU_W, "amomaxu.w", AMO, 0xE000202F)  \
    X(AMOSWAP_W, "amoswap.w", AMO, 0x0800202F)  \
    X(CSRRW, "csrrw", CSR, 0x00001073)          \
    X(CSRRS, "csrrs", CSR, 0x00002073)          \
    X(CSRRC, "csrrc", CSR, 0x00003073)          \
    X(CSRRWI, "csrrwi", CSRI, 0x00005073)       \
    X(CSRRSI, "csrrsi", CSRI, 0x00006073)       \
    X(CSRRCI, "csrrci", CSRI, 0x00007073)       \
    X(ECALL, "ecall", EXACT, 0x00000073)        \
    X(EBREAK, "ebreak", EXACT, 0x00100073)      \
    X(FLW, "flw", FLOAD, 0x00002007)            \
    X(FSW, "fsw", FSTORE, 0x00002027)           \
    X(FMADD_S, "fmadd.s", FMA, 0x00000043)      \
    X(FMSUB_S, "fmsub.s", FMA, 0x00000047)      \
    X(FNMSUB_S, "fnmsub.s", FMA, 0x0000004B)    \
    X(FNMADD_S, "fnmadd.s", FMA, 0x0000004F)    \
    X(FADD_S, "fadd.s", FROUND, 0x00000053)     \
    X(FSUB_S, "fsub.s", FROUND, 0x08000053)     \
    X(FMUL_S, "fmul.s", FROUND, 0x10000053)     \
    X(FSGNJ_S, "fsgnj.s", FEXACT, 0x20000053)   \
    X(FSGNJN_S, "fsgnjn.s", FEXACT, 0x20001053) \
    X(FSGNJX_S, "fsgnjx.s", FEXACT, 0x20002053) \
    X(FMIN_S, "fmin.s", FEXACT, 0x28000053)     \
    X(FMAX_S, "fmax.s", FEXACT, 0x28001053)     \
    X(FLE_S, "fle.s", FCMP, 0xA0000053)         \
    X(FLT_S, "flt.s", FCMP, 0xA0001053)         \
    X(FEQ_S, "feq.s", FCMP, 0xA0002053)         \
    X(FCVT_W_S, "fcvt.w.s", FTOI, 0xC0000053)   \
    X(FCVT_WU_S, "fcvt.wu.s", FTOI, 0xC0100053) \
    X(FMV_X_W, "fmv.x.w", FTOX, 0xE0000053)     \
    X(FCLASS_S, "fclass.s", FTOX, 0xE0001053)   \
    X(FCVT_S_W, "fcvt.s.w", ITOF, 0xD0000053)   \
    X(FCVT_S_WU, "fcvt.s.wu", ITOF, 0xD0100053) \
    X(FMV_W_X, "fmv.w.x", XTOF, 0xF0000053)

#define PEN_RV_FORMAT_NAME(name, mask, operands) PEN_RV_FORMAT_##name,
typedef enum { PEN_RV_FORMATS(PEN_RV_FORMAT_NAME) } pen_rv_format;
#undef PEN_RV_FORMAT_NAME

#define PEN_RV_NAME(name, mnemonic, format, bits) PEN_RV_##name,
typedef enum {
    PEN_RV_INSTRUCTIONS(PEN_RV_NAME) //
    PEN_RV_TENSIX,                   // an inline Tensix instruction
    PEN_RV_UNKNOWN,
} pen_rv_opcode;
#undef PEN_RV_NAME

typedef struct {
    const char *mnemonic;
    pen_rv_format format;
    uint32_t bits;
} pen_rv_row;

typedef struct {
    uint32_t mask;
    const char *operands;
} pen_rv_layout;

// For an opcode below PEN_RV_TENSIX.
static inline const pen_rv_row *pen_rv_row_of(pen_rv_opcode opcode) {
#define PEN_RV_ROW(name, mnemonic, format, bits) {mnemonic, PEN_RV_FORMAT_##format, bits},
    static const pen_rv_row rows[] = {PEN_RV_INSTRUCTIONS(PEN_RV_ROW)};
#undef PEN_RV_ROW
    return &rows[opcode];
}

static inline const pen_rv_layout *pen_rv_layout_of(pen_rv_format format) {
#define PEN_RV_LAYOUT(name, mask, operands) {mask, operands},
    static const pen_rv_layout layouts[] = {PEN_RV_FORMATS(PEN_RV_LAYOUT)};
#undef PEN_RV_LAYOUT
    return &layouts[format];
}

// There are no compressed instructions: their encodings hold Tensix instructions, rotated left by two bits.
static inline bool pen_rv_is_tensix(uint32_t word) {
    return (word & 3) != 3;
}

static inline uint32_t pen_rv_tensix_instruction(uint32_t word) {
    return word >> 2 | word << 30;
}

static inline pen_rv_opcode pen_rv_identify(uint32_t word) {
    if (pen_rv_is_tensix(word))
        return PEN_RV_TENSIX;
    for (unsigned opcode = 0; opcode < PEN_RV_TENSIX; opcode++) {
        const pen_rv_row *row = pen_rv_row_of((pen_rv_opcode)opcode);
        if ((word & pen_rv_layout_of(row->format)->mask) == row->bits)
            return (pen_rv_opcode)opcode;
    }
    return PEN_RV_UNKNOWN;
}

#define PEN_RV_RD(word) ((word) >> 7 & 31u)
#define PEN_RV_RS1(word) ((word) >> 15 & 31u)
#define PEN_RV_RS2(word) ((word) >> 20 & 31u)
#define PEN_RV_RS3(word) ((word) >> 27)

// The operand i, a (as an offset from the instruction), c or U.
static inline uint32_t pen_rv_immediate(pen_rv_format format, uint32_t word) {
    uint32_t sign = 0u - (word >> 31);
    switch (format) {
    case PEN_RV_FORMAT_I:
    case PEN_RV_FORMAT_LOAD:
    case PEN_RV_FORMAT_FLOAD: return sign << 12 | word >> 20;
    case PEN_RV_FORMAT_SHIFT: return PEN_RV_RS2(word);
    case PEN_RV_FORMAT_UPPER: return word >> 12 << 12;
    case PEN_RV_FORMAT_STORE:
    case PEN_RV_FORMAT_FSTORE: return sign << 12 | word >> 25 << 5 | PEN_RV_RD(word);
    case PEN_RV_FORMAT_BRANCH: return sign << 12 | (word << 4 & 0x800) | (word >> 20 & 0x7E0) | (word >> 7 & 0x1E);
    case PEN_RV_FORMAT_JUMP: return sign << 20 | (word & 0xFF000) | (word >> 9 & 0x800) | (word >> 20 & 0x7FE);
    case PEN_RV_FORMAT_CSR:
    case PEN_RV_FORMAT_CSRI: return word >> 20;
    case PEN_RV_FORMAT_FMA: return PEN_RV_RS3(word);
    default: return 0;
    }
}

// Whether a word that pen_rv_identify does not know belongs to Zfh or V, or is mret: the chip has parts of those.
static inline bool pen_rv_is_unlisted(uint32_t word) {
    enum { LOAD_FP = 0x07, STORE_FP = 0x27, MADD = 0x43, NMADD = 0x4F, OP_FP = 0x53, OP_V = 0x57, HALF = 2 };
    enum { WIDTH_DOUBLE = 3, WIDTH_QUAD = 4, MRET = 0x30200073, FCVT_S_H = 0x402 };
    uint32_t major = word & 0x7F, width = word >> 12 & 7;
    if (major == LOAD_FP || major == STORE_FP)
        return width != WIDTH_DOUBLE && width != WIDTH_QUAD;
    if (major == OP_FP || (major >= MADD && major <= NMADD))
        return (word >> 25 & 3) == HALF || (major == OP_FP && word >> 20 == FCVT_S_H);
    return major == OP_V || word == MRET;
}

// The CSRs page. ttsim has only cfg0.
enum {
    PEN_CSR_MSTATUS = 0x300,
    PEN_CSR_MISA = 0x301,
    PEN_CSR_CFG0 = 0x7C0,
    PEN_CSR_LAST_CUSTOM = 0x7C6, // those from cfg0 to here hold what is written
    PEN_CSR_MCYCLE = 0xB00,
    PEN_CSR_MCYCLEH = 0xB80,
    PEN_CSR_CYCLE = 0xC00,
    PEN_CSR_CYCLEH = 0xC80,
    PEN_CSR_MHARTID = 0xF14,
};
#define PEN_CSR_MSTATUS_VALUE 0x80006600u
#define PEN_CSR_MISA_VALUE 0x40201123u
#define PEN_CSR_CFG0_NO_PREDICTION (1u << 1)
#define PEN_CSR_CFG0_NO_DATA_CACHE (1u << 3)
#define PEN_CSR_CFG0_NO_FUSION (1u << 18)

#endif
